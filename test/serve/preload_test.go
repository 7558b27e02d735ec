//go:build linux

package serve_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// isForked is a cell. No kernel imports this module of itself.
const isForked = "import sys; 'colorsys' in sys.modules"

// preloading starts a server whose base preloads a module, and has more in its contract.
func preloading(t *testing.T, c *harness.Caller, more string, flags ...string) (*harness.Server, *tenant) {
	t.Helper()
	return serve(t, c, append(flags, "--best-effort", "--pool", "0", "--template", "base="+c.Write("base.toml", "preload = ['colorsys']\n"+more))...)
}

// end kills the sandbox, and returns its receipt.
func (b *sandbox) end() (r receipt.Receipt) {
	t := b.owner.t
	t.Helper()
	harness.Must(t, b.Kill(t.Context()))
	harness.Must(t, json.Unmarshal([]byte(b.owner.call("GET /hotcell/v1/runs/"+b.ID+"/receipt", "").expect(t, 200, "").body), &r))
	return r
}

// parents returns a server's programs that fork, by their ids on the host.
func parents(t *testing.T, s *harness.Server) (pids []int) {
	t.Helper()
	all, err := proctree.Tree(s.Cmd.Process.Pid)
	harness.Must(t, err)
	for _, p := range all {
		status, _ := os.ReadFile(fmt.Sprint("/proc/", p.Pid, "/status"))
		if bytes.Contains(status, []byte("CapEff:\t0000000000200000")) && !p.Zombie {
			pids = append(pids, p.Pid)
		}
	}
	return pids
}

// posture is a cell that lists all that confines its own process.
const posture = `import ctypes, errno, os, re
libc = ctypes.CDLL(None, use_errno=True)
def refusal(result): return errno.errorcode[ctypes.get_errno()] if result < 0 else 'allowed'
def text(name): return open('/proc/self/' + name).read()
print(*re.findall(r'(?m)^(?:Umask|PPid|Uid|Gid|Groups|Sig(?:Blk|Ign)|Cap\w+|NoNewPrivs|Seccomp|Cpus_allowed|TracerPid):.*', text('status')), sep='\n')
print(*[os.readlink('/proc/self/ns/' + name) for name in sorted(os.listdir('/proc/self/ns')) if name != 'cgroup'], sep='\n') # on v2 each has its own
print(text('cgroup'), text('mountinfo'), text('oom_score_adj'), re.sub(r'\d{19}', 'MARK', text('limits')))
print('session', os.getsid(0) == os.getpgid(0) == os.getpid(), os.getcwd(), os.stat('/').st_dev, sorted(os.environ.items()))
print('dumpable, securebits', libc.prctl(3, 0, 0, 0, 0), libc.prctl(27, 0, 0, 0, 0))
print('setns', refusal(libc.setns(-1, 0)), 'unshare', refusal(libc.unshare(0x10000000)), refusal(libc.unshare(0x2000000)))
print('mark', refusal(libc.setrlimit(5, (ctypes.c_long * 2)(1, 1))), re.search(r'resident set +\d{19}', text('limits')) is not None)
print('descriptors', sorted(re.sub(r'\[\d+', '', os.path.realpath('/proc/self/fd/' + fd).split('/')[-1]) for fd in os.listdir('/proc/self/fd')))
open('/dev/stdout', 'w').write('its stdout opens\n') and None`

func TestAForkedKernelIsWalledAsAColdOneIs(t *testing.T) {
	harness.NeedTier(t, contract.Container)
	each(t, func(t *testing.T, c *harness.Caller) {
		const limits = "[limits]\nmemory = '200m'\ncpus = 1\npids = 17\nopen-files = 99\ndisk = '50m'"
		_, u := preloading(t, c, limits, "--template", "root="+c.Write("root.toml", "preload = ['colorsys']\nuser = 'root'\n"+limits))
		for _, template := range []string{"base", "root"} {
			b := u.create(hotcell.Options{Template: template, Env: map[string]string{"OWN": "yes"}})
			b.value(isForked, "True")
			cold, err := b.CreateContext(t.Context(), "python", "")
			harness.Must(t, err)
			harness.Equal(t, "whether a second context is forked", b.cell(hotcell.Cell{Context: cold.ID, Code: isForked}).Text(), "False")

			// With one id, the agent's threads are added to this limit, and it gains some.
			lines := func(e *hotcell.Execution) []string {
				return slices.DeleteFunc(strings.Split(e.Stdout+e.Stderr, "\n"), func(line string) bool { return strings.HasPrefix(line, "Max processes") && c.UID != 0 })
			}
			want, got := b.cell(hotcell.Cell{Context: cold.ID, Code: posture}), b.value(posture, "")
			harness.Contains(t, got.Stdout, "PPid:\t1\n", "setns ENOSYS", "its stdout opens", "('OWN', 'yes')")
			if diff := cmp.Diff(lines(want), lines(got)); diff != "" {
				t.Errorf("in %s, a forked kernel (+) differs from a cold one (-):\n%s", template, diff)
			}
			b.value(`
import subprocess
started = []
try:
    while len(started) < 200: started.append(subprocess.Popen(['sleep', '60']))
except BlockingIOError:
    [child.kill() or child.wait() for child in started]
4 < len(started) < 20`, "True")
			b.fails(hotcell.Cell{Code: "hog = b'1' * (600 << 20); import time; time.sleep(60)"}, "OutOfMemoryError", "200MiB")
			b.value(isForked, "False")
		}
	})
}

func TestAForkedKernelHasNoWayBack(t *testing.T) {
	harness.NeedTier(t, contract.Container)
	each(t, func(t *testing.T, c *harness.Caller) {
		s, u := preloading(t, c, "")
		first := u.create(hotcell.Options{Env: map[string]string{"CANARY": "the first's own"}})
		first.value("import colorsys; colorsys.ONE_THIRD = 'changed'; open('/tmp/left', 'w').close()", "")
		b := u.create(hotcell.Options{})
		b.value("import colorsys, os; type(colorsys.ONE_THIRD).__name__, os.path.exists('/tmp/left'), 'CANARY' in os.environ", "('float', False, False)")
		b.value("sorted(int(name) for name in os.listdir('/proc') if name.isdigit()) == [1, os.getpid()]", "True")
		// Or a library that goes by its process's id would not notice the fork.
		b.value("os.getpid() >= 100 or not os.path.exists('/proc/sys/kernel/ns_last_pid')", "True")
		b.value("b'CANARY' in open('/proc/self/environ', 'rb').read()", "False")

		forking := parents(t, s)
		if len(forking) != 1 {
			t.Fatalf("there are %d parents, want 1", len(forking))
		}
		mounts, err := os.ReadFile(fmt.Sprint("/proc/", forking[0], "/mountinfo"))
		harness.Must(t, err)
		for line := range strings.Lines(string(mounts)) {
			if !strings.HasPrefix(strings.Fields(line)[5], "ro,") {
				t.Errorf("the parent can write to %s", line)
			}
		}

		// Its children outlive it, and the next sandbox has another.
		harness.Must(t, syscall.Kill(forking[0], syscall.SIGKILL))
		next := u.create(hotcell.Options{})
		next.value(isForked, "True")
		first.value("colorsys.ONE_THIRD", "changed")
		others := as(t, s, s.NewKey("other")).create(hotcell.Options{})
		ids := []string{first.end().Preload.Parent, b.end().Preload.Parent, next.end().Preload.Parent, others.end().Preload.Parent}
		if ids[0] != ids[1] || ids[1] == ids[2] || slices.Contains(ids[:3], ids[3]) {
			t.Errorf("the parents are %q: want one for the first two, a new one, and one of the other tenant's own", ids)
		}
		eventually(t, "the dead parent's sandbox to go", func() bool { return len(built(c)) == 2 })
		harness.Equal(t, "the server's exit code, and what it left", fmt.Sprint(s.Stop(), built(c)), "0 []")
	})
}

// withModules makes an installation of Python that has more modules, and returns the line of a
// contract that lends it, and the folder that they are in.
func withModules(t *testing.T, c *harness.Caller, modules map[string]string) (tool, folder string) {
	t.Helper()
	venv := filepath.Join(c.Dir, "venv")
	harness.Must(t, exec.Command(harness.Need(t, "/usr/bin/python3"), "-m", "venv", "--without-pip", "--system-site-packages", venv).Run())
	folders, _ := filepath.Glob(venv + "/lib/*/site-packages")
	for name, source := range modules {
		harness.Must(t, os.WriteFile(filepath.Join(folders[0], name+".py"), []byte(source), 0o644))
	}
	return fmt.Sprintf("tool = ['%s/bin/python3']\n", venv), folders[0]
}

// lender returns a caller who has the ids to preload such an installation.
func lender(t *testing.T) *harness.Caller {
	t.Helper()
	c := once(t)
	if len(strings.Fields(c.Do("run", "--", "cat", "/proc/self/uid_map").Stdout)) == 3 && c.UID != 0 {
		t.Skip("needs root, or subordinate ids")
	}
	return c
}

func TestEachCloneDrawsItsOwnNumbers(t *testing.T) {
	harness.NeedTier(t, contract.Container)
	c := lender(t)
	if exec.Command("/usr/bin/python3", "-c", "import numpy").Run() != nil {
		harness.Missing(t, "python3-numpy")
	}
	tool, _ := withModules(t, c, map[string]string{"dice": `
import multiprocessing, numpy, random, ssl, tempfile, uuid
own, bits, legacy = random.Random(), numpy.random.default_rng(), numpy.random.RandomState()
def draw():
    return {
        'random': random.random(), 'numpy': numpy.random.random(), 'uuid4': uuid.uuid4(), 'uuid1': uuid.uuid1(), 'openssl': ssl.RAND_bytes(8),
        'a Random': own.random(), 'a Generator': bits.random(), 'a RandomState': legacy.randn(), 'a normal': numpy.random.randn(), 'tempfile': tempfile.mktemp(),
        'authkey': bytes(multiprocessing.current_process().authkey), 'hash seed': hash('a'), 'address layout': id(draw),
    }
draw()
`})
	_, u := serve(t, c, "--pool", "0", "--template", "base="+c.Write("base.toml", tool+"preload = ['dice', 'numpy']\n[limits]\ndisk = '50m'"))
	const clones = 100
	drawn := map[string]map[string]bool{}
	var r receipt.Receipt
	for range clones {
		b := u.create(hotcell.Options{})
		for line := range strings.Lines(b.value("import sys\nfor item in sys.modules['dice'].draw().items(): print(*item, sep=': ')", "").Stdout) {
			source, value, _ := strings.Cut(line, ": ")
			if drawn[source] == nil {
				drawn[source] = map[string]bool{}
			}
			drawn[source][value] = true
		}
		r = b.end()
	}
	harness.Equal(t, "the number of sources", len(drawn), 13)
	for source, values := range drawn {
		if shared := slices.Contains(r.Preload.Shared, source); shared && len(values) != 1 || !shared && len(values) != clones {
			t.Errorf("%s gave %d values in %d clones, and the receipt says that they share %q", source, len(values), clones, r.Preload.Shared)
		}
	}
	harness.Contains(t, fmt.Sprint(r.Preload.Modules, r.Trusted), "[dice numpy]", "{python 3.", "{numpy ")
}

func TestWhatCannotBePreloadedStartsColdAndSaysWhy(t *testing.T) {
	harness.NeedTier(t, contract.Container)
	c := lender(t)
	why := map[string]string{"leaky": "left /dev/null open", "sharing": "mapped shared memory", "busy": "left a thread running", "broken": "No module named 'nowhere'", "forking": "or 1024 processes",
		"spawning": "left a process running"}
	tool, folder := withModules(t, c, map[string]string{
		"leaky":    "kept = open('/dev/null')",
		"sharing":  "import mmap; kept = mmap.mmap(-1, 4096)",
		"busy":     "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()",
		"broken":   "import nowhere",
		"spawning": "import os; os.system('sleep 60 &')",
		"forking":  "import contextlib, os, time\nfor _ in range(1100):\n  with contextlib.suppress(OSError): os.posix_spawn('/bin/sleep', ['sleep', '60'], {})\ntime.sleep(60)",
	})
	flags := []string{"--pool", "0", "--template", "code-interpreter-v1=" + c.Write("off.toml", "preload = []"),
		"--template", "process=" + c.Write("process.toml", "tier = 'process'\npreload = ['colorsys']")}
	for _, name := range []string{"leaky", "sharing", "busy", "broken", "forking", "spawning", "late"} {
		flags = append(flags, "--template", name+"="+c.Write(name+".toml", tool+"preload = ['colorsys', '"+name+"']"))
	}
	_, u := serve(t, c, flags...)
	for template, cause := range why {
		b := u.create(hotcell.Options{Template: template})
		b.value(isForked, "False")
		if r := b.end(); r.Preload != nil || !strings.Contains(fmt.Sprint(r.Messages), cause) {
			t.Errorf("%s: the receipt has %v and %q, want %q", template, r.Preload, r.Messages, cause)
		}
	}
	if r := u.create(hotcell.Options{Template: "code-interpreter-v1"}).end(); r.Preload != nil {
		t.Errorf("preloading is off, and the receipt has %v", r.Preload)
	}
	harness.Contains(t, fmt.Sprint(u.create(hotcell.Options{Template: "process"}).end().Messages), "the process tier cannot fork")

	b := u.create(hotcell.Options{Template: "late", Env: map[string]string{"OMP_NUM_THREADS": "1"}})
	b.value(isForked, "False")
	b.expect("while [ $(pgrep -c python) != 1 ]; do sleep 0.02; done", 0, "")

	b = u.create(hotcell.Options{Template: "late"})
	b.value(isForked, "True")
	b.fails(hotcell.Cell{Code: "import late"}, "ModuleNotFoundError", "has no late", "--template code-interpreter-v1=IMAGE")
	harness.Equal(t, "what is missing", fmt.Sprint(b.end().Preload.Missing), "[late]")
	// Once it has been installed, the parent gives way to one that has it.
	harness.Must(t, os.WriteFile(filepath.Join(folder, "late.py"), nil, 0o644))
	u.create(hotcell.Options{Template: "late"}).value("import sys; 'late' in sys.modules", "True")
}

func TestTheFirstCellFindsAFolderThatTheParentLacked(t *testing.T) {
	harness.NeedTier(t, contract.Container)
	c := once(t)
	c.Write("src/mine.py", "n = 7")
	_, u := preloading(t, c, "input = ['src:/opt/src']\nenv.PYTHONPATH = '/opt/src'")
	u.create(hotcell.Options{}).value("import sys, mine; mine.n, 'colorsys' in sys.modules", "(7, True)")
}

func TestALentPythonIsAParentOnlyIfNamedAndWithIDs(t *testing.T) {
	harness.NeedTier(t, contract.Container)
	harness.SameOnEveryKernel(t)
	each(t, func(t *testing.T, c *harness.Caller) {
		tool, _ := withModules(t, c, nil)
		_, u := serve(t, c, "--best-effort", "--pool", "0", "--template", "base="+c.Write("base.toml", tool),
			"--template", "named="+c.Write("named.toml", tool+"preload = ['colorsys']"))
		if r := u.create(hotcell.Options{Template: "code-interpreter-v1"}).end(); r.Preload != nil || strings.Contains(fmt.Sprint(r.Messages), "Python") {
			t.Errorf("a lent Python was preloaded unasked: %v, %q", r.Preload, r.Messages)
		}
		r := u.create(hotcell.Options{Template: "named"}).end()
		oneID := strings.Contains(fmt.Sprint(r.Assumptions), "has one id")
		if refused := strings.Contains(fmt.Sprint(r.Messages), "and with no tool"); refused != oneID || (r.Preload == nil) != oneID {
			t.Errorf("whether there is one id is %v, and the receipt has %v and %q", oneID, r.Preload, r.Messages)
		}
	})
}

func TestAParentGoesWithItsServer(t *testing.T) {
	harness.NeedTier(t, contract.Container)
	each(t, func(t *testing.T, c *harness.Caller) {
		s, u := preloading(t, c, "")
		u.create(hotcell.Options{}).value(isForked, "True")
		harness.Equal(t, "the exit code of a containment", c.Do("contain").Code, 0)
		harness.Equal(t, "the exit code of its lifting, and what it left", fmt.Sprint(c.Do("contain", "--lift").Code, built(c)), "0 []")

		u.create(hotcell.Options{}).value(isForked, "True")
		owned := residue(t, c)
		all, err := proctree.Tree(s.Cmd.Process.Pid)
		harness.Must(t, err)
		harness.Equal(t, "the processes: a server, two agents, a parent and its child", len(all), 5)
		harness.Must(t, s.Cmd.Process.Kill())
		s.Wait()
		eventually(t, "every process to end", func() bool {
			return !slices.ContainsFunc(all, func(p proctree.Process) bool { p, found := proctree.Find(p.Pid); return found && !p.Zombie })
		})
		c.Serve("--pool", "0")
		for _, path := range owned {
			if _, err := os.Stat(path); err == nil {
				t.Errorf("%s is left", path)
			}
		}
	})
}
