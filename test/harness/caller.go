//go:build linux

package harness

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// ordinaryUser draws an id for one test, since the kernel counts a user's processes across
// all tests that run at once. The range lies between those of accounts and of subordinate ids.
func ordinaryUser() int { return 1<<16 + rand.IntN(30000) }

// A Caller is someone who runs hotcell, with folders of their own.
type Caller struct {
	// Dir is the working directory, and State the state directory.
	Dir, State string
	// UID is the caller's id on the host.
	UID int
	// Env is added to hotcell's environment.
	Env []string
	// Tier, if set, is named in each `hotcell run`.
	Tier contract.Tier
	// Program, if set, is run in place of [Binary].
	Program string
	// Patience, if set, is how long a command may take.
	Patience time.Duration

	t testing.TB
	// network, if set, is the path of the namespace that hotcell runs in.
	network string
}

// Each runs a test as the user who runs the tests and, if that is root, as an
// ordinary user too. That doubles the time, so it is for CI and its VM.
func Each(t *testing.T, test func(*testing.T, *Caller)) {
	t.Helper()
	if os.Geteuid() == 0 {
		t.Run("root", func(t *testing.T) { test(t, New(t)) })
		t.Run("user", func(t *testing.T) {
			if os.Getenv("CI") == "" && !testing.Short() {
				t.Skip("missing: CI=true, to run as an ordinary user too")
			}
			test(t, newCaller(t, ordinaryUser()))
		})
	} else {
		t.Run("user", func(t *testing.T) { test(t, New(t)) })
	}
}

// SameOnEveryKernel skips, under emulation, a test that would show nothing new there.
func SameOnEveryKernel(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("-test.short is set, and this does not depend on the kernel")
	}
}

// New returns the user who runs the tests.
func New(t testing.TB) *Caller { return newCaller(t, os.Geteuid()) }

// NewOrdinary returns a user with no privilege and no account. The tests must run as root.
func NewOrdinary(t testing.TB) *Caller { return newCaller(t, ordinaryUser()) }

func newCaller(t testing.TB, uid int) *Caller {
	t.Helper()
	// Not t.TempDir, which another user cannot enter.
	base, err := os.MkdirTemp("", "hotcell-caller-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(base) })
	c := &Caller{Dir: filepath.Join(base, "work"), State: filepath.Join(base, "state"), UID: uid, t: t}
	if err := os.Mkdir(c.Dir, 0o700); err != nil {
		t.Fatal(err)
	}
	if c.Own(base); Mounted() != contract.Container {
		c.Tier = Mounted()
	}
	return c
}

// Own gives the caller a file, or a folder and all that is in it.
func (c *Caller) Own(path string) {
	c.t.Helper()
	if c.UID == os.Geteuid() {
		return
	}
	err := filepath.WalkDir(path, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, c.UID, c.UID))
	})
	if err != nil {
		c.t.Fatal(err)
	}
}

// Write makes a file, which only the caller can read, and returns its path.
func (c *Caller) Write(name, content string) string {
	c.t.Helper()
	path := filepath.Join(c.Dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		c.t.Fatal(err)
	}
	c.Own(c.Dir)
	return path
}

// Command returns hotcell with the given arguments, ready to start. It is killed
// after some minutes, or when the test ends.
func (c *Caller) Command(args ...string) *exec.Cmd {
	limit := cmp.Or(c.Patience, 2*time.Minute)
	// As under emulation, where unpacking Debian can take longer.
	if testing.Short() || c.Tier == contract.GVisor {
		limit *= 4
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	c.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, cmp.Or(c.Program, Binary), c.withTier(args)...)
	if c.network != "" {
		cmd = exec.CommandContext(ctx, "nsenter", append([]string{"--net=" + c.network}, cmd.Args...)...)
	}
	cmd.Dir, cmd.Env = c.Dir, append(append(os.Environ(), "HOTCELL_HOME="+c.State), append(c.sharedDatabase(), c.Env...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if c.UID != os.Geteuid() {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(c.UID), Gid: uint32(c.UID)}
	}
	return cmd
}

// A Result is how hotcell ended.
type Result struct {
	Code   int
	Stdout string
	// Stderr is without Notice, the line about limits that are best effort.
	Stderr, Notice string
	// Receipt is the newest in the state directory, if the command added one.
	Receipt *receipt.Receipt
}

// Run runs `hotcell run` with the given arguments.
func (c *Caller) Run(args ...string) Result {
	c.t.Helper()
	return c.Start(c.Command(append([]string{"run"}, args...)...))()
}

// Sh runs a shell script in a sandbox, with the given flags.
func (c *Caller) Sh(script string, flags ...string) Result {
	c.t.Helper()
	return c.Run(append(flags, "--", "sh", "-c", script)...)
}

// Start starts a [Caller.Command], capturing the outputs that it does not set.
func (c *Caller) Start(cmd *exec.Cmd) (wait func() Result) {
	c.t.Helper()
	var stdout, stderr bytes.Buffer
	if cmd.Stdout == nil {
		cmd.Stdout = &stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &stderr
	}
	began := time.Now()
	if err := cmd.Start(); err != nil {
		c.t.Fatal(err)
	}
	return func() Result {
		c.t.Helper()
		if err := cmd.Wait(); cmd.ProcessState == nil {
			c.t.Fatal(err)
		}
		r := Result{Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
		if strings.HasPrefix(r.Stderr, "hotcell: best effort: ") {
			r.Notice, r.Stderr, _ = strings.Cut(r.Stderr, "\n")
		}
		for _, kept := range c.Receipts() {
			if requested := kept.Lifecycle[0].Time; requested.After(began) {
				r.Receipt, began = kept, requested
			}
		}
		return r
	}
}

// Receipts returns all that are in the state directory. Those of one second are in no order.
func (c *Caller) Receipts() (all []*receipt.Receipt) {
	c.t.Helper()
	all = c.sharedReceipts()
	paths, _ := filepath.Glob(filepath.Join(c.State, "receipts", "*.json"))
	for _, path := range paths {
		r := new(receipt.Receipt)
		data, err := os.ReadFile(path)
		if err = errors.Join(err, json.Unmarshal(data, r)); err != nil {
			c.t.Fatalf("%s: %v", path, err)
		}
		all = append(all, r)
	}
	return all
}

// Expect fails the test unless the exit code and stdout are as given.
func (r Result) Expect(t testing.TB, code int, stdout string) Result {
	t.Helper()
	if r.Code != code || r.Stdout != stdout {
		t.Fatalf("exit %d with stdout %.500q, want %d with %.500q\nstderr: %.2000s", r.Code, r.Stdout, code, stdout, r.Stderr)
	}
	return r
}

// Do runs hotcell with any arguments, and returns how it ended.
func (c *Caller) Do(args ...string) Result {
	c.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := c.Command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		c.t.Fatal(err)
	}
	return Result{Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}
