//go:build linux

package kernels_test

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
)

var libraries = []string{"pandas", "matplotlib.pyplot", "IPython"}

func needLibraries(t testing.TB) {
	t.Helper()
	const find = "import importlib.util as u; assert all(map(u.find_spec, ['pandas', 'matplotlib', 'IPython']))"
	if exec.Command(python(), "-c", find).Run() != nil {
		missing(t, python()+" with pandas, matplotlib and IPython")
	}
}

func testdata(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// forked starts a kernel as a child of one that was prepared with the modules.
func forked(t *testing.T, modules ...string) *kernel {
	t.Helper()
	source := kernels.PythonModule()
	argv := append([]string{python(), "-c", testdata(t, "fork.py"), strconv.Itoa(len(source))}, modules...)
	k := launch(t, kernels.Python, t.TempDir(), argv, source)
	k.greet()
	return k
}

// Imports are slow, so each kernel is put through many checks.
func TestLibrariesInAFreshKernel(t *testing.T) {
	t.Parallel()
	needLibraries(t)
	k := start(t, kernels.Python, python())
	k.check(step{code: "import sys\nIn = _ = 'mine'\n{'IPython', 'asyncio', 'hotcell_kernel.charts'} & set(sys.modules) or None"},
		step{code: "!true"},
		step{code: "In, _", text: "('mine', 'mine')"})
	checkIPython(k)
	checkTables(k)
	checkImages(k)
	checkFigures(k)
}

func TestLibrariesInAForkedKernel(t *testing.T) {
	t.Parallel()
	needLibraries(t)
	k := forked(t, libraries...)
	k.check(
		step{code: "import pandas as pd; pd.DataFrame({'a': [1, 2, 3]})",
			results: `[{"text": "   a\n0  1\n1  2\n2  3", "html": "<div>…", "data": {"a": [1, 2, 3]}}]`},
		step{code: "import os, site, sys\n'OF_THE_PARENT' in os.environ, site.USER_SITE.startswith(os.getcwd()), 'frame' in dir()", text: "(False, True, False)"},
		step{code: "%cd -q /\n%cd -q\nos.getcwd()", text: k.dir},
		step{code: "import matplotlib.pyplot as plt\nplt.plot([1, 2]);", results: `[{"png": "iVBOR…", "chart": {"type": "line"}}]`},
	)
	checkIPython(k)
	checkTables(k)

	frames := "250"
	if n := os.Getenv("HOTCELL_TEST_FRAMES"); n != "" {
		frames = n
	}
	k.check(
		step{code: testdata(t, "small_tables.py")},
		step{code: "compare(" + frames + ") > " + frames + " / 6", text: "True"},
		step{code: "small = pd.DataFrame({'a': [0.125]})\nwith pd.option_context('display.precision', 1): display(small)\nsmall",
			results: `[{"text": "     a\n0  0.1"}, {"text": "       a\n0  0.125"}]`},
		step{code: "pd.DataFrame.__repr__ = lambda self: 'patched'\nsmall", text: "patched"},
	)
}

func checkIPython(k *kernel) {
	k.t.Helper()
	k.check(
		step{code: "word = 'hi'\nprint(1)\n!echo {word} $word; echo e >&2; exit 3\n_exit_code", stdout: "1\nhi hi\n", stderr: "e\n", text: "3"},
		step{code: "def f(local):\n    !echo {local}\nf(5)", stdout: "5\n"},
		step{code: "lines = !printf 'a\\nb\\n'\nlist(lines)", text: "['a', 'b']"},
		step{code: "!true\n1 / 0", failure: "ZeroDivisionError", trace: "line 2, in <module>\n    1 / 0"},
		step{code: "!true\n1 +", failure: "SyntaxError"},
		step{code: "%%writefile made.py\nmade = 7", stdout: "Writing made.py\n"},
		step{code: "%run made.py\nmade", text: "7"},
		step{code: "cat made.py", stdout: "made = 7\n"},
		step{code: "pwd", text: k.dir},
		step{code: "%%bash\necho $((1 + 1))", stdout: "2\n"},
		step{code: "%%capture kept\nprint(1); display(2)\n3"},
		step{code: "kept.stdout, len(kept.outputs)", text: `('1\n', 2)`},
		step{code: "%%time\n1 / 0", stdout: "…", failure: "ZeroDivisionError"},
		step{code: "%nothing", failure: "UsageError", trace: "%nothing"},
		step{code: "%matplotlib inline\n%config InlineBackend.figure_format = 'retina'"},
		step{code: "exit(2)", failure: "SystemExit"},
		step{code: "import IPython\nfrom IPython.display import *\nIPython.get_ipython() is get_ipython()", text: "True"},
		step{code: "display(HTML('<b>'), Markdown('# m'), JSON({'a': 1}), Image(b'\\x89PNG\\r\\n\\x1a\\n')); clear_output(); Latex('$x$')",
			results: `[{"html": "<b>", "is_main_result": false}, {"markdown": "# m"}, {"json": {"a": 1}}, {"png": "iVBORw0KGgo="}, {"latex": "$x$", "is_main_result": true}]`},
		step{code: "class Own:\n    def _ipython_display_(self): display(1)\nOwn()", results: `[{"text": "1"}]`},
		step{code: "get_ipython().display_formatter.formatters['text/html'].for_type(complex, lambda c: 'i')\n1j", results: `[{"text": "1j", "html": "i"}]`},
		step{code: "get_ipython().events.register('pre_execute', fail := lambda: 1 / 0)"},
		step{code: "get_ipython().events.unregister('pre_execute', fail)", stderr: "ZeroDivisionError", stdout: "Error in callback…"},
		step{code: "import os\nos.path.exists(os.path.expanduser('~/.ipython'))", text: "False"},
	)
	if o := k.run("len?"); !strings.Contains(o.stdout, "Return the number of items") || strings.Contains(o.stdout, "\x1b") {
		k.t.Errorf("len? gave %+v", o)
	}
	k.interrupt("!echo; sleep 600\nprint('went on')")
}

func checkTables(k *kernel) {
	k.t.Helper()
	k.check(
		step{code: `import decimal, numpy as np, pandas as pd
pd.DataFrame({
    'f': [1.5, np.nan, np.inf], 'when': pd.to_datetime(['2024-01-02', None, '2024-03-04']), 0: pd.array([1, None, 3], dtype='Int64'),
    ('t', 1): [decimal.Decimal('1.10'), np.array([1, 2]), {'k': np.float32(0.5)}], 'c': pd.Categorical(['é', None, 'b']),
})`, results: `[{"html": "<div>…", "extra": "absent", "data": {"f": [1.5, null, null], "when": ["2024-01-02T00:00:00", null, "2024-03-04T00:00:00"],
			"0": [1, null, 3], "('t', 1)": ["1.10", [1, 2], {"k": 0.5}], "c": ["é", null, "b"]}}]`},
		step{code: "pd.DataFrame([[1, 2, 3]], columns=['a', 'a', 'a.1'])", results: `[{"data": {"a": [1], "a.1": [2], "a.1.1": [3]}}]`},
		step{code: "pd.DataFrame(columns=['a'])", results: `[{"data": {"a": []}, "extra": "absent"}]`},
		step{code: "pd.DataFrame({'a': ['x' * 1_500_000] * 9})", results: `[{"data": {"a": ["xx…"]}}]`},
		step{code: "{'n': np.int64(1), 'v': np.arange(2), 'd': np.datetime64('2024-01-02', 'ns')}", results: `[{"json": {"n": 1, "v": [0, 1], "d": "2024-01-02T00:00:00"}}]`},
		step{code: "[np.zeros(500_000)] * 1000", results: `[{"json": "absent"}]`},
		step{code: "'...' in repr(pd.DataFrame(np.ones((1, 20))))", text: "False"},
	)
	o := k.run("pd.DataFrame(np.zeros((1_000_000, 4)))")
	if !matches(o.results, []any{object{"extra": object{"application/vnd.hotcell.cut+json": object{"rows": 1e6, "columns": 4.0}}}}) {
		k.t.Fatalf("a million rows gave %.500v", o)
	}
	if rows := len(o.results[0]["data"].(object)["3"].([]any)); rows != 25_000 {
		k.t.Errorf("%d rows of a million were sent", rows)
	}
}

func checkImages(k *kernel) {
	k.t.Helper()
	k.check(
		step{code: "import io, PIL.Image\nimage = PIL.Image.new('CMYK', (4, 4))\nimage.show()\nimage.save('a.jpg')\nimage.save(io.BytesIO(), 'JPEG')\nimage",
			results: `[{"png": "iVBOR…", "is_main_result": false}, {"png": "iVBOR…"}, {"png": "iVBOR…", "is_main_result": true}]`},
		// The header of a PNG of 2048 by 1.
		step{code: "PIL.Image.new('L', (8192, 4))", results: `[{"png": "iVBORw0KGgoAAAANSUhEUgAACAAAAAAB…"}]`},
	)
	if o := k.run("for _ in range(30): image.save('a.jpg')"); len(o.results) != 20 {
		k.t.Errorf("30 saves gave %d results", len(o.results))
	}
}

func checkFigures(k *kernel) {
	k.t.Helper()
	k.check(
		step{code: `import datetime, matplotlib.pyplot as plt
plt.rcParams['figure.figsize'] = 2, 2
plt.plot([1, 2], [3, float('nan')], label='up'); plt.plot([1], [5]); plt.axhline(4)
plt.title('T'); plt.xlabel('Time (s)'); plt.ylabel('Speed [m/s]'); plt.xticks([1, 2], ['one', 'two']); plt.yscale('log')
plt.savefig('plot.png'); plt.show(); print(plt.get_fignums())`, stdout: "[]\n",
			results: `[{"is_main_result": false, "png": "iVBOR…", "text": "<Figure…", "chart": {"type": "line", "title": "T",
				"x_label": "Time (s)", "x_unit": "s", "y_unit": "m/s", "x_ticks": [1, 2], "x_tick_labels": ["one", "two"], "x_scale": "linear", "y_scale": "log",
				"elements": [{"label": "up", "points": [[1, 3], [2, null]]}, {"label": "Line 1", "points": [[1, 5]]}]}}]`},
		step{code: `figure, plots = plt.subplots(3, 4); figure.suptitle('All'); p = iter(plots.flat)
next(p).scatter([datetime.date(2024, 1, 2)], ['low'], label='s')
pd.Series([1, 2], pd.date_range('2024-01-01', periods=2)).plot(ax=next(p))
pd.DataFrame({'x': [1, 2], 'y': [3, 4]}, ['a', 'b']).plot.bar(ax=next(p))
plot = next(p); plot.barh(['a'], [5]); plot.set_ylabel('kind')
next(p).hist([0, 0, 4], bins=2)
next(p).pie([1, 3], labels=['a', 'b'])
plot = next(p); plot.boxplot([[1, 2, 3, 4, 100]]); plot.set_xticklabels(['box'])
pd.DataFrame({'u': [1, 2, 3], 'v': [2, 3, 4]}).plot.box(ax=next(p), vert=False)
figure.colorbar(next(p).imshow([[1]]))
next(p).plot(range(20_001))
next(p).plot([1], [2], 'o')
next(p).set_visible(False)
figure`, results: `[{"is_main_result": true, "chart": {"type": "superchart", "title": "All", "elements": [
			{"type": "scatter", "title": null, "x_label": null, "x_unit": null, "x_scale": "datetime", "y_scale": "categorical", "y_tick_labels": ["low"],
				"elements": [{"label": "s", "points": [["2024-01-02T00:00:00", "low"]]}]},
			{"type": "line", "x_scale": "datetime", "elements": [{"points": [["2024-01-01T00:00:00", 1], ["2024-01-02T00:00:00", 2]]}]},
			{"type": "bar", "y_label": null, "elements": [{"label": "a", "group": "x", "value": 1}, {"label": "b", "group": "x", "value": 2},
				{"label": "a", "group": "y", "value": 3}, {"label": "b", "group": "y", "value": 4}]},
			{"type": "bar", "x_label": "kind", "elements": [{"label": "a", "group": "Group 0", "value": 5}]},
			{"type": "bar", "elements": [{"label": "1", "value": 2}, {"label": "3", "value": 1}]},
			{"type": "pie", "elements": [{"label": "a", "angle": 90, "radius": 1}, {"label": "b", "angle": 270}]},
			{"type": "box_and_whisker", "elements": [{"label": "box", "min": 1, "first_quartile": 2, "median": 3, "third_quartile": 4, "max": 4, "outliers": [100]}]},
			{"type": "box_and_whisker", "elements": [{"label": "u", "median": 2, "outliers": []}, {"label": "v", "median": 3}]},
			{"type": "unknown", "title": null, "elements": []},
			{"type": "unknown"},
			{"type": "scatter", "elements": [{"points": [[1, 2]]}]}]}}]`},
		step{code: "plt.figure();"},
		step{code: "plt.figure().text(0, 0, r'$\\nonsense$');", failure: "ValueError"},
		step{code: "plt.switch_backend('agg'); plt.pie([1]); 1 / 0", failure: "ZeroDivisionError", results: `[{"chart": {"type": "pie"}}]`},
		step{code: "plt.get_fignums()", text: "[]"},
	)
}
