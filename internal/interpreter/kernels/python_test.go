//go:build unix

package kernels_test

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
)

// python is Debian's, which has the libraries, unless HOTCELL_TEST_PYTHON names another.
func python() string {
	if path := os.Getenv("HOTCELL_TEST_PYTHON"); path != "" {
		return path
	}
	return "/usr/bin/python3"
}

// plainPython sees none of the packages that are installed.
func plainPython(t *testing.T) *kernel {
	t.Helper()
	return start(t, kernels.Python, python(), "-S")
}

func TestPythonCells(t *testing.T) {
	t.Parallel()
	checkCells(plainPython(t))
}

func TestOtherPythons(t *testing.T) {
	t.Parallel()
	root := cmp.Or(os.Getenv("PYENV_ROOT"), os.Getenv("HOME")+"/.pyenv")
	oldest, _ := filepath.Glob(root + "/versions/3.9*/bin/python3")
	later, _ := filepath.Glob(root + "/versions/3.1[2-9]*/bin/python3")
	if oldest == nil && later == nil {
		missing(t, "a Python from pyenv")
	}
	for _, path := range append(oldest, later...) {
		t.Run(filepath.Base(filepath.Join(path, "../..")), func(t *testing.T) {
			checkCells(start(t, kernels.Python, path))
		})
	}
}

func checkCells(k *kernel) {
	k.t.Helper()
	k.check(
		step{code: "x = 20"},
		step{code: "x += 1\nx * 2", text: "42"},
		step{code: "_ + 1", text: "43"},
		step{code: "x;"},
		step{code: "'é'; 'é' ; # quiet"},
		step{code: "x # loud;", text: "21"},
		step{code: "None"},
		step{code: ""},
		step{code: "'a'", text: "a"},
		step{code: "\ufeffif x:\r\n    y = '''a\r\nb'''\r\n\r\nlen(y)\r\n", text: "3"},
		step{code: "\n    y = 1\n    y + 1\n", text: "2"},
		step{code: "print('é', end=''); print('\\ud800')", stdout: "é\\ud800\n"},
		step{code: "print('no newline', end='')", stdout: "no newline"},
		step{code: "import os, sys\nprint(1)\nos.system('echo 2; cat; echo 3 >&2')\nprint(4)", stdout: "1\n2\n4\n", stderr: "3\n"},
		step{code: "__name__, sys.modules['__main__'].x, sys.argv", text: "('__main__', 21, [''])"},
		step{code: "class Point: pass\ndef square(n): return n * n"},
		step{code: "import pickle\ntype(pickle.loads(pickle.dumps(Point()))) is Point", text: "True"},
		step{code: "import multiprocessing\nwith multiprocessing.Pool(2) as p: y = p.map(square, [2, 3])\ny", text: "[4, 9]"},
		step{code: "import inspect\nprint(inspect.getsource(square), end='')", stdout: "def square(n): return n * n\n"},
		step{code: "def f(a: int): pass\nf.__annotations__['a'] is int", text: "True"},
		step{code: "from __future__ import annotations"},
		step{code: "def f(a: int): pass\nf.__annotations__['a']", text: "int"},
		step{code: "import asyncio\ntask = asyncio.ensure_future(asyncio.sleep(0, await asyncio.sleep(0, 7)))"},
		step{code: "await task", text: "7"},
		step{code: "asyncio.run(asyncio.sleep(0, 8))", text: "8"},
		step{code: "await asyncio.sleep(0, 9)", text: "9"},
		step{code: "y = '" + strings.Repeat("é", 1<<20) + "'\nlen(y)", text: "1048576"},
	)
}

func TestPythonErrors(t *testing.T) {
	t.Parallel()
	k := plainPython(t)
	k.check(
		step{code: "x = 1\ndef f():\n    return x / 0"},
		step{code: "f()", failure: "ZeroDivisionError", trace: "Traceback (most recent call last):\n  File \"<cell 2>\", line 1, in <module>\n    f()\n"},
		step{code: "f()", failure: "ZeroDivisionError", trace: "File \"<cell 1>\", line 3, in f\n    return x / 0\n"},
		step{code: "import asyncio\nawait asyncio.sleep(0)\nf()", failure: "ZeroDivisionError", trace: "last):\n  File \"<cell 4>\", line 3"},
		step{code: "try: input()\nexcept EOFError as e: raise KeyError(1) from e", failure: "KeyError", trace: "a cell has no stdin"},
		step{code: "x = 2\nx +", failure: "SyntaxError", trace: "line 2\n    x +\n"},
		step{code: "x = 2\n(yield)", failure: "SyntaxError", trace: "(yield)"},
		step{code: "import sys\nsys.exit(3)", failure: "SystemExit", trace: "SystemExit: 3"},
		step{code: "bytearray(1 << 60)", failure: "MemoryError"},
		step{code: "def g(): g()\ng()", failure: "RecursionError"},
		step{code: "class Odd(Exception):\n    def __str__(self): raise self\n    def __bool__(self): return False\nraise Odd", failure: "Odd"},
		step{code: "class Mute:\n    def __repr__(self): raise OSError('no')\nMute()", failure: "OSError"},
		step{code: "!ls", failure: "SyntaxError", trace: "pip install ipython"},
		step{code: "y = 1\n%time y", failure: "SyntaxError", trace: "pip install ipython"},
		step{code: "len?", failure: "SyntaxError", trace: "pip install ipython"},
		step{code: "get_ipython()", failure: "NameError", trace: "pip install ipython"},
		step{code: "x", text: "1"},
	)
	if o := k.run("raise ValueError('é')"); o.failure["value"] != "é" {
		t.Errorf("got %v", o.failure)
	}
}

func TestPythonSurvivesWhatACellDoesToItsProcess(t *testing.T) {
	t.Parallel()
	plainPython(t).check(
		step{code: "import io, os, signal, sys\nsys.stdout.close(); sys.stdin.close(); 1", text: "1"},
		step{code: "print(2)", stdout: "2\n"},
		step{code: "os.close(1); os.close(2); 3", text: "3"},
		step{code: "print(4); print(5, file=sys.stderr)", stdout: "4\n", stderr: "5\n"},
		step{code: "sys.stdout = kept = io.StringIO()"},
		step{code: "print(6); sys.stdout = None; kept.getvalue()", text: `6\n`},
		step{code: "sys.stdout = io.TextIOWrapper(sys.stdout.detach()); print(7)", stdout: "7\n"},
		step{code: "sys.stdout = sys.__stdout__"},
		step{code: "print(8)", stdout: "8\n"},
		step{code: "sys.stdin = io.StringIO('9\\n'); input()", text: "9"},
		step{code: "print('once', end='')\npid = os.fork()\nos.waitpid(pid, 0)[1] if pid else 'child'", stdout: "once", text: "0"},
		step{code: "pid = os.fork()\nos.waitpid(pid, 0)[1] >> 8 if pid else sys.exit(5)", text: "5"},
		step{code: "pid = os.fork()\nos.waitpid(pid, 0)[1] >> 8 if pid else 1 / 0", text: "1", stderr: "ZeroDivisionError"},
		step{code: "os.set_blocking(1, False); display('x' * 900_000)", results: `[{"text": "xxx…"}]`},
		step{code: "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (50, 50)); held = []\nwhile True: held.append(open('/dev/null'))", failure: "OSError"},
		step{code: "held.clear()"},
		step{code: "signal.signal(signal.SIGINT, signal.SIG_DFL);"},
		step{code: "os.kill(os.getpid(), signal.SIGINT)\nwhile True: pass", failure: "KeyboardInterrupt"},
	)
}

func TestPythonEnvironment(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, name := range []string{"json.py", "traceback.py", "textwrap.py"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("raise SystemExit('hidden')"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	argv, source := kernels.Command(kernels.Python)
	k := launch(t, kernels.Python, dir, append([]string{python()}, argv[1:]...), source)
	k.greet("TZ=XYZ-3", "PYTHONPATH=/lent")
	k.check(
		step{code: "import os, site, sys, time\nos.getcwd(), time.tzname[0], sys.path[0]", text: "('" + dir + "', 'XYZ', '/lent')"},
		step{code: "os.system('echo $GREETED,$ONCE,$OF_THE_PARENT');", env: map[string]string{"GREETED": "x", "ONCE": "é"}, stdout: "x,é,\n"},
		step{code: "1 / 0", env: map[string]string{"ONCE": "y"}, failure: "ZeroDivisionError"},
		step{code: "1", env: map[string]string{"A": "1", "B=": "2"}, failure: "ValueError"},
		step{code: "os.system('echo $GREETED,$ONCE,$A');", stdout: "a=b c,,\n"},
		step{code: "import mine", failure: "ModuleNotFoundError"},
		step{code: "with open('mine.py', 'w') as f: f.write('n = 1')"},
		step{code: "import mine\nmine.n", text: "1"},
		step{code: `try: import installed
except ImportError: os.makedirs(site.USER_SITE)
with open(site.USER_SITE + '/installed.py', 'w') as f: f.write('n = 2')
import installed
installed.n, installed.__file__.startswith(os.environ['HOME'])`, text: "(2, True)"},
	)
}

func TestPythonInterrupts(t *testing.T) {
	t.Parallel()
	k := plainPython(t)
	k.run("import asyncio, subprocess, time\nx = 1")
	k.signal()
	k.interrupt("print()\nwhile True: pass")
	k.interrupt("print()\ntime.sleep(600)")
	k.interrupt("subprocess.run('echo; sleep 600', shell=True)")
	k.interrupt("print()\ntry: await asyncio.sleep(600)\nfinally: x += 1")
	k.interrupt("await asyncio.sleep(0)\nprint()\nwhile True: pass")
	// Most of this cell's time is spent in the middle of a frame.
	k.interrupt("print()\nwhile True: display('x' * 500_000)")
	stop := k.signalEvery(100 * time.Microsecond)
	for range 200 {
		k.run("[0] * 3000")
	}
	stop()
	k.run("")
	k.check(step{code: "await asyncio.sleep(0, x)", text: "2"})
}

func TestPythonResults(t *testing.T) {
	t.Parallel()
	k := plainPython(t)
	k.check(
		step{code: "import datetime\n{'a': [1.5, float('nan'), (None, True)], 2: datetime.date(2020, 1, 2)}",
			results: `[{"is_main_result": true, "json": {"a": [1.5, null, [null, true]], "2": "2020-01-02"}}]`},
		step{code: "[object]", results: `[{"text": "[<class 'object'>]", "json": "absent"}]`},
		step{code: "loop = []; loop += [loop, loop]; loop", results: `[{"text": "[[...], [...]]", "json": "absent"}]`},
		step{code: "list(range(300_000))", results: `[{"text": "[0, 1, …", "json": "absent"}]`},
		step{code: `class Rich:
    def __repr__(self): return 'rich'
    def _repr_html_(self): return '<b>'
    def _repr_markdown_(self): return '# m', {}
    def _repr_svg_(self): return '<svg/>'
    def _repr_latex_(self): return '$x$'
    def _repr_javascript_(self): return 'f()'
    def _repr_png_(self): return b'png'
    def _repr_jpeg_(self): return 'anBlZw=='
    def _repr_pdf_(self): return b'pdf'
    def _repr_json_(self): return {'k': 1}
    def _repr_mimebundle_(self, include, exclude): return {'a/b': {'c': 1}, 'image/gif': b'gif'}
Rich()`, results: `[{"text": "rich", "html": "<b>", "markdown": "# m", "svg": "<svg/>", "latex": "$x$", "javascript": "f()",
			"png": "cG5n", "jpeg": "anBlZw==", "pdf": "cGRm", "json": {"k": 1}, "extra": {"a/b": {"c": 1}, "image/gif": "Z2lm"}}]`},
		step{code: "Rich", results: `[{"html": "absent"}]`},
		step{code: "class Any:\n    def __getattr__(self, name): return lambda **k: 'x'\nAny()", results: `[{"html": "absent"}]`},
		step{code: "class Bad(Rich):\n    def _repr_html_(self): 1 / 0\n    def _repr_svg_(self): return 1\nBad()",
			stderr: "_repr_html_ failed", results: `[{"html": "absent", "svg": "absent", "latex": "$x$"}]`},
		step{code: "display(1, 2); display({'text/html': 'h'}, raw=True); 3",
			results: `[{"text": "1", "is_main_result": false}, {"text": "2"}, {"html": "h"}, {"text": "3", "is_main_result": true}]`},
	)
	if o := k.run("print('a', end=''); display(1); print('b'); 2"); o.order != "a<result>b\n<result>" {
		t.Errorf("the order is %q", o.order)
	}
	if text, _ := k.run("'x' * 3_000_000").results[0]["text"].(string); len(text) > 1<<20+100 || !strings.Contains(text, "characters left out") {
		t.Errorf("a long text has %d bytes", len(text))
	}
	o := k.run(`import subprocess, threading
child = subprocess.Popen('yes | head -n 50000', shell=True)
threads = [threading.Thread(target=display, args=[c * 200_000]) for c in 'abcd']
for t in threads: t.start()
for t in threads: t.join()
child.wait();`)
	if len(o.results) != 4 || o.stdout != strings.Repeat("y\n", 50000) {
		t.Errorf("among other writers: %d results and %d bytes", len(o.results), len(o.stdout))
	}
}
