//go:build linux

// Package run_test tests `hotcell run` through the built binary.
//
// The tests also run under emulation, so they wait for events, and bound time only
// to tell "soon" from "never". Those named TestProgram… need software beyond a
// base system with Python.
package run_test

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

const (
	// python is the same program inside and outside, so a failure brings no hint.
	python = "/usr/bin/python3"
	// patience is longer than any step takes, and shorter than `sleep 100`.
	patience = 50 * time.Second
	mib      = 1 << 20
)

func TestMain(m *testing.M) {
	// Those that run side by side mostly wait. The command line still wins.
	if err := flag.Set("test.parallel", fmt.Sprint(runtime.NumCPU()+1)); err != nil {
		panic(err)
	}
	os.Exit(harness.Main(m))
}

// mostlyWaits lets a test run beside others like it, except under emulation.
func mostlyWaits(t *testing.T) {
	if !testing.Short() {
		t.Parallel()
	}
}

func between[T int64 | float64](t *testing.T, what string, got, least, most T) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s is %v, want %v to %v", what, got, least, most)
	}
}

// says checks that hotcell printed exactly one line, which has all the parts.
func says(t *testing.T, r harness.Result, parts ...string) {
	t.Helper()
	var own []string
	for line := range strings.Lines(r.Stderr) {
		if strings.HasPrefix(line, "hotcell: ") {
			own = append(own, line)
		}
	}
	if len(own) != 1 {
		t.Fatalf("hotcell printed %d lines, want one with %q: %.2000q", len(own), parts, r.Stderr)
	}
	harness.Contains(t, own[0], parts...)
}

// ended checks the outcome, and that the receipt and the process agree on the code.
func ended(t *testing.T, r harness.Result, outcome receipt.Outcome, code int) {
	t.Helper()
	if r.Receipt == nil {
		t.Fatalf("exit %d and no receipt: %s", r.Code, r.Stderr)
	}
	if r.Receipt.Outcome != outcome || r.Code != code || r.Receipt.ExitCode != code {
		t.Fatalf("outcome %s with exit %d (%d in the receipt), want %s with %d\nstderr: %.2000s",
			r.Receipt.Outcome, r.Code, r.Receipt.ExitCode, outcome, code, r.Stderr)
	}
}

// refused checks that nothing ran, and that one line says why.
func refused(t *testing.T, r harness.Result, parts ...string) {
	t.Helper()
	says(t, r.Expect(t, 125, ""), parts...)
	if r.Receipt != nil {
		t.Errorf("a refused run has a receipt: %+v", r.Receipt.Lifecycle)
	}
}

func hasCgroup(t *testing.T, c *harness.Caller) bool {
	t.Helper()
	return c.Run("true").Expect(t, 0, "").Receipt.Limits[contract.LimitMemory].BestEffort == ""
}

// byTier returns the first value on the container tier, and the second on the process tier.
func byTier[T any](c *harness.Caller, container, process T) T {
	if c.Tier == contract.Process {
		return process
	}
	return container
}

// shell returns a run of a script, for a test that sets its streams or signals it.
func shell(c *harness.Caller, script string, flags ...string) *exec.Cmd {
	return c.Command(slices.Concat([]string{"run"}, flags, []string{"--", "sh", "-c", script})...)
}

// after has a shell run a script on the host, and then become cmd.
func after(script string, cmd *exec.Cmd) *exec.Cmd {
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-ec", script + `; exec "$@"`, "sh"}, cmd.Args...)
	return cmd
}

// startReady starts a run, and returns once it has printed "ready".
func startReady(t *testing.T, c *harness.Caller, cmd *exec.Cmd) (wait func() harness.Result) {
	t.Helper()
	stdout := new(transcript)
	cmd.Stdout = stdout
	wait = c.Start(cmd)
	stdout.await(t, "ready")
	return wait
}

// A transcript is output that can be read while it is being written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *transcript) await(t *testing.T, text string) {
	t.Helper()
	if !eventually(func() bool { return strings.Contains(s.String(), text) }) {
		t.Fatalf("%q never came: %q", text, s)
	}
}

func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// promptly fails the test if f sits out a long sleep.
func promptly(t *testing.T, f func() harness.Result) harness.Result {
	t.Helper()
	began := time.Now()
	r := f()
	if took := time.Since(began); took > patience {
		t.Errorf("the run took %s", took)
	}
	return r
}

func pipe(t *testing.T) (r, w *os.File) {
	t.Helper()
	r, w, err := os.Pipe()
	harness.Must(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

// longSleep returns an argument for sleep, of 100 s and a bit, that no other
// process on the host has.
func longSleep() string { return fmt.Sprintf("100.%018d", rand.Int64N(1e18)) }

// sleepers counts them on the host. Of a sandbox on gVisor, that shows only gVisor's own processes.
func sleepers(c *harness.Caller, duration string) int {
	return len(harness.Processes("cmdline", "sleep\x00"+duration)) + len(c.Runtimes(duration))
}

// noise returns bytes of every value, the same each time.
func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return string(data)
}

func digest(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	harness.Must(t, err)
	return string(content)
}

// host runs a shell script outside any sandbox, and returns its output.
func host(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// files lists all but the folders beneath dir, which need not exist.
func files(t *testing.T, dir string) (names []string) {
	t.Helper()
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, strings.TrimPrefix(path, dir+"/"))
		}
		return err
	})
	if !os.IsNotExist(err) {
		harness.Must(t, err)
	}
	return names
}

// leftBy lists the files of a caller's state directory, less the host's keys and its audit log.
func leftBy(t *testing.T, c *harness.Caller) []string {
	t.Helper()
	return slices.DeleteFunc(files(t, c.State), func(name string) bool { return strings.HasPrefix(name, "signing/") || name == "audit/spool-1" })
}

// exported checks that the out folder holds just the named files, and that the
// receipt lists each with its size and hash.
func exported(t *testing.T, c *harness.Caller, r harness.Result, want ...string) {
	t.Helper()
	out := filepath.Join(c.Dir, "out")
	var listed []string
	for _, file := range r.Receipt.Exports {
		content := read(t, out, file.Path)
		harness.Equal(t, "the export", file, receipt.File{Path: file.Path, Size: int64(len(content)), SHA256: digest(content)})
		listed = append(listed, file.Path)
	}
	for place, got := range map[string][]string{"the out folder": files(t, out), "the receipt": listed} {
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("%s has %q, want %q\nstderr: %s", place, got, want, r.Stderr)
		}
	}
}
