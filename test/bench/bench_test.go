//go:build linux

// Package bench_test runs `hotcell bench` as users do. It judges what is reported, and no speed.
package bench_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/bench"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

// watchTemp gives the caller a temporary folder. It returns that, and a check that nothing is left.
func watchTemp(t *testing.T, c *harness.Caller) (dir string, isClean func()) {
	t.Helper()
	dir, err := os.MkdirTemp("", "t")
	harness.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	harness.Must(t, os.Chmod(dir, 0o755))
	c.Own(dir)
	c.Env = append(c.Env, "TMPDIR="+dir)
	return dir, func() {
		t.Helper()
		left, _ := filepath.Glob(dir + "/*")
		if alive := harness.Processes("environ", dir); len(left)+len(alive) > 0 {
			t.Errorf("left behind: %v, and the processes %v", left, alive)
		}
		if _, err := os.Lstat(c.State); err == nil {
			t.Error("it wrote in the caller's state directory")
		}
	}
}

func TestEachMeasureHasANumberOrAReason(t *testing.T) {
	harness.NeedTier(t, contract.Container)
	harness.Each(t, func(t *testing.T, c *harness.Caller) {
		t.Parallel()
		_, isClean := watchTemp(t, c)
		// The caller's own database is none of its business.
		c.Env = append(c.Env, "PATH=/usr/bin:/bin", "HOTCELL_DATABASE=no such thing")
		measures := "cold-start,pooled-start,pandas,pandas-cell,system-call,files,cpu,memory,density"
		r := c.Do("bench", "--json", "--tier", "container,wasm", "--rounds", "1", "--density", "3", "--measure", measures)
		var report bench.Report
		if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil || r.Code != 0 || len(report.Subjects) != 3 {
			t.Fatalf("exit %d, %v\n%s\n%s", r.Code, err, r.Stdout, r.Stderr)
		}
		isClean()

		// Each of these is skipped, for a reason that has this text.
		skipped := map[string]string{"wasm pooled-start": "no pool", "wasm pandas": "native code", "wasm pandas-cell": "native code"}
		if exec.Command("/usr/bin/python3", "-c", "import importlib.util as u; exit(not u.find_spec('pandas'))").Run() != nil {
			skipped["native pandas"], skipped["container pandas"], skipped["container pandas-cell"] = "apt install", "apt install", "pandas"
		}
		for _, s := range report.Subjects {
			harness.Equal(t, s.Name+" says what it trusts", len(s.Trusted) > 0, s.IsTier)
			for m := range strings.SplitSeq(measures, ",") {
				name, f := s.Name+" "+m, s.Figures[bench.Measure(m)]
				reason, isSkipped := skipped[name]
				switch {
				case name == "native pooled-start", name == "native pandas-cell":
					harness.Equal(t, name, f, nil)
				case f == nil:
					t.Errorf("%s is missing", name)
				case isSkipped, f.Status == bench.Skipped && (m == "memory" || m == "density"):
					// Other tests can move the host's memory by more than so small a crowd does.
					if f.Status != bench.Skipped || f.Shown() != nil || !strings.Contains(f.Reason, cmp.Or(reason, "quiet host")) {
						t.Errorf("%s is %+v, want it skipped", name, *f)
					}
				case f.Status != bench.Measured || f.Median <= 0 || m != "density" && f.Tail < f.Median:
					t.Errorf("%s is %+v", name, *f)
				case f.Unit == "µs":
					harness.Equal(t, name+" against native", f.Ratio.Median, f.Median/report.Subjects[0].Figures[bench.Measure(m)].Median)
				case m == "density":
					harness.Equal(t, name, f.Alive, 3)
				}
			}
		}
	})
}

func TestATierThatTheHostLacksIsSkipped(t *testing.T) {
	c := harness.New(t)
	c.Env = []string{"HOTCELL_RUNSC=/nowhere/runsc"}
	r := c.Do("bench", "--tier", "gvisor,microvm,wasm", "--rounds", "1", "--measure", "cold-start")
	harness.Equal(t, "the exit code", r.Code, 125)
	harness.Contains(t, r.Stdout, "Cold start, ms", "gvisor: skipped: ", "runsc", "microvm: skipped: ", "pass --image")
	header, _, _ := strings.Cut(r.Stdout, "\n")
	harness.Equal(t, "the columns", strings.Join(strings.Fields(header)[3:], " "), "native wasm")
}

// startLong returns once a benchmark has a server with sandboxes, and gives that one's config.
func startLong(t *testing.T) (cmd *exec.Cmd, config string, finish func() harness.Result) {
	t.Helper()
	harness.NeedTier(t, contract.Container)
	c := harness.New(t)
	dir, isClean := watchTemp(t, c)
	cmd = c.Command("bench", "--tier", "container", "--measure", "pooled-start", "--rounds", "10000")
	wait := c.Start(cmd)
	harness.Eventually(t, time.Minute, "a server with sandboxes", func() bool {
		servers, _ := filepath.Glob(dir + "/*/state-*/bench.toml")
		for _, config = range servers {
			if live, _ := os.ReadDir(filepath.Join(filepath.Dir(config), "runs")); len(live) > 1 {
				return true
			}
		}
		return false
	})
	return cmd, config, func() harness.Result {
		defer isClean()
		return wait()
	}
}

func TestAnInterruptLeavesNothing(t *testing.T) {
	cmd, _, finish := startLong(t)
	harness.Must(t, cmd.Process.Signal(os.Interrupt))
	finish().Expect(t, 130, "")
}

func TestAServerThatDiesLeavesNothing(t *testing.T) {
	_, config, finish := startLong(t)
	server := harness.Processes("cmdline", config)[0]
	harness.Must(t, syscall.Kill(server, syscall.SIGSTOP))
	runs, err := os.ReadDir(filepath.Join(filepath.Dir(config), "runs"))
	harness.Must(t, errors.Join(err, syscall.Kill(server, syscall.SIGKILL)))
	harness.Equal(t, "the exit code", finish().Code, 1)
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, _ fs.DirEntry, _ error) error { // others come and go
		if slices.ContainsFunc(runs, func(run fs.DirEntry) bool { return strings.HasSuffix(path, run.Name()) }) {
			t.Errorf("left behind: %s", path)
		}
		return nil
	})
}

func TestBadFlagsAreRefused(t *testing.T) {
	for flag, want := range map[string]string{
		"--rounds=0": "from 1 to", "--density=1001": "from 2 to 1000", "--measure=speed": "cold-start", "--tier=docker": "container",
	} {
		harness.Contains(t, harness.New(t).Do("bench", flag).Expect(t, 125, "").Stderr, want)
	}
}
