//go:build linux

package serve_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// A load is callers who work without pause, and remember what the server has acknowledged.
type load struct {
	count atomic.Int64

	mu sync.Mutex
	// started holds the last word of each command that has printed it, and ended of each that has exited.
	started, ended []string
	runs           []string
}

func (l *load) note(list *[]string, word string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*list = append(*list, word)
}

type onOutput func([]byte)

func (f onOutput) Write(p []byte) (int, error) { f(p); return len(p), nil }

// start leaves a process that has the mark in each sandbox. A caller stops at its first error.
func (l *load) start(u *tenant, mark string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var callers sync.WaitGroup
	word := func() string { return fmt.Sprint("word", l.count.Add(1)) }
	for range 3 {
		callers.Go(func() {
			b, err := u.Create(ctx, hotcell.Options{})
			if err == nil {
				_, err = b.Exec(ctx, hotcell.Command{Argv: []string{"sh", "-c", "setsid sh -c 'while sleep 1; do :; done' $0 >/dev/null 2>&1 &", mark}})
			}
			for err == nil {
				w := word()
				if _, err = b.Exec(ctx, hotcell.Command{Argv: []string{"echo", w}, Stdout: onOutput(func([]byte) { l.note(&l.started, w) })}); err == nil {
					l.note(&l.ended, w)
				}
			}
		})
	}
	callers.Go(func() {
		for {
			w := word()
			r, err := u.Run(ctx, hotcell.Run{Contract: contract.Contract{Command: []string{"sh", "-c", "echo $0 >f", w}, Export: []string{"f"}}})
			if err != nil || r.ExitCode != 0 {
				return
			}
			l.note(&l.ended, w)
			l.note(&l.runs, r.ID)
		}
	})
	return func() { cancel(); callers.Wait() }
}

func (l *load) await(t *testing.T, commands, runs int) {
	t.Helper()
	l.mu.Lock()
	commands, runs = commands+len(l.ended), runs+len(l.runs)
	l.mu.Unlock()
	eventually(t, "the load", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.ended) >= commands && len(l.runs) >= runs
	})
}

func expectLogged(t *testing.T, c *harness.Caller, started, ended []string) {
	t.Helper()
	words, exits := map[string]string{}, map[string]bool{}
	for _, e := range c.Events("--kind", "command,exit") {
		if e.Command != nil {
			words[e.Command.Argv[len(e.Command.Argv)-1]] = fmt.Sprint(e.Sandbox, e.Command.Number)
		} else {
			exits[fmt.Sprint(e.Sandbox, e.Exit.Number)] = true
		}
	}
	for i, word := range slices.Concat(started, ended) {
		if words[word] == "" || i >= len(started) && !exits[words[word]] {
			t.Errorf("%s, or its exit, was acknowledged and is not in the log", word)
		}
	}
}

func TestTwentyCrashesUnderLoad(t *testing.T) {
	c := once(t)
	random, mark := rand.New(rand.NewPCG(7, 7)), fmt.Sprint("survivor", os.Getpid())
	var l load
	var key string
	var owned []string
	survivors := func() int { return len(c.Running(mark)) + len(c.Runtimes("")) }
	for range max(harness.Many(20), 5) {
		s := c.Serve("--pool", "2")
		if key == "" {
			key = s.Key
		}
		stop := l.start(as(t, s, key), mark)
		l.await(t, 5, 0)
		if time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond); survivors() == 0 {
			t.Fatal("there is nothing to survive")
		}
		harness.Must(t, s.Cmd.Process.Kill())
		s.Wait()
		stop()
		owned = append(owned, residue(t, c)...)
		eventually(t, "the workloads to die with the server", func() bool { return survivors() == 0 })
	}
	c.Serve("--pool", "0").Stop()
	for _, path := range append(owned, built(c)...) {
		if _, err := os.Stat(path); !os.IsNotExist(err) || !filepath.IsAbs(path) {
			t.Errorf("%s is left", path)
		}
	}
	expectLogged(t, c, l.started, l.ended)
	harness.Equal(t, "the events that were lost", c.CheckLog().Lost, 0)
	open := map[string]bool{}
	for _, e := range c.Events("--kind", "command,receipt") {
		open[e.Sandbox] = e.Command != nil
	}
	for id, unended := range open {
		harness.Equal(t, "whether "+id+" has no end in the log", unended, false)
	}
	t.Logf("%d commands were acknowledged", len(l.ended))
}

// copyDescriptors gives the test what a child has until it executes: a copy of each of
// its parent's descriptors.
func copyDescriptors(t *testing.T, pid int) (release func()) {
	pidfd, err := unix.PidfdOpen(pid, 0)
	harness.Must(t, err)
	defer unix.Close(pidfd)
	var copies []*os.File
	release = sync.OnceFunc(func() {
		// Newest first, as current kernels do for a dying process, though they do not promise it.
		for _, file := range slices.Backward(copies) {
			_ = file.Close() // only a copy
		}
	})
	t.Cleanup(release)
	// Above the standard three, whose end the harness waits for.
	for fd := 3; fd < 256; fd++ {
		if copied, err := unix.PidfdGetfd(pidfd, fd, 0); err == nil {
			copies = append(copies, os.NewFile(uintptr(copied), "copy"))
		} else if !errors.Is(err, unix.EBADF) {
			t.Skip("this needs pidfd_getfd, and the right to trace the server:", err)
		}
	}
	return release
}

func TestAServerWaitsForTheChildrenOfADeadOne(t *testing.T) {
	c := once(t)
	s := c.Serve("--pool", "1")
	eventually(t, "a sandbox in the pool", func() bool { return len(residue(t, c)) > 0 })
	release := copyDescriptors(t, s.Cmd.Process.Pid)
	harness.Must(t, s.Cmd.Process.Kill())
	s.Wait()
	time.AfterFunc(2*time.Second, release) // longer than a living rival is waited for
	c.Serve("--pool", "0", "--listen", strings.TrimPrefix(s.URL, "http://")).Stop()
	harness.Equal(t, "the runs left on record", len(built(c)), 0)
}

func TestABackupUnderLoadRestoresWhole(t *testing.T) {
	harness.LocalFiles(t)
	c := once(t)
	s, u := serve(t, c)
	u.call("POST /secrets", `{"name": "token", "value": "a value"}`).expect(t, 201, "token")
	c.Run("echo", "local").Expect(t, 0, "local\n")
	binary, err := os.ReadFile(harness.Need(t, "busybox"))
	harness.Must(t, errors.Join(err, os.Chmod(c.Write("rootfs/busybox", string(binary)), 0o755), os.Chmod(c.Dir+"/rootfs", 0o755)))
	harness.Equal(t, "the import's exit code", c.Do("image", "import", "./rootfs", "imported").Code, 0)
	var l load
	stop := l.start(u, "backed-up")
	l.await(t, 20, 3)
	c.Do("signing-key", "rotate")
	l.mu.Lock()
	ended, runs := append(slices.Clone(l.ended), "local"), slices.Clone(l.runs)
	l.mu.Unlock()
	harness.Equal(t, "the backup's exit code", c.Do("backup", "b.tar.gz").Code, 0)
	l.await(t, 5, 1)
	stop()
	s.Stop()

	whole, err := os.ReadFile(filepath.Join(c.Dir, "b.tar.gz"))
	harness.Must(t, err)
	restored := harness.New(t)
	flipped := slices.Clone(whole)
	flipped[len(flipped)-6] ^= 1
	for _, damaged := range [][]byte{whole[:len(whole)/2], whole[:len(whole)-4], flipped, []byte("no archive")} {
		r := restored.Do("restore", restored.Write("damaged", string(damaged)))
		left, _ := os.ReadDir(restored.State)
		harness.Equal(t, "the exit code, and what is left", fmt.Sprint(r.Code, left), "125 []")
	}
	harness.Contains(t, c.Do("restore", "b.tar.gz").Stderr, "replaces nothing")
	harness.Contains(t, restored.Do("restore", c.Dir+"/b.tar.gz").Stdout, "the log is whole")
	expectLogged(t, restored, nil, ended)
	u = as(t, restored.Serve(), u.key)
	var listed []struct{ ID, Sandbox, Outcome string }
	harness.Must(t, json.Unmarshal([]byte(u.call("GET /hotcell/v1/runs", "").body), &listed))
	for _, run := range listed {
		if run.Outcome == "exited" && !slices.Contains(runs, run.ID) {
			runs = append(runs, run.ID)
		}
	}
	for _, id := range runs {
		r, err := u.Receipt(t.Context(), id)
		harness.Must(t, err)
		harness.Contains(t, restored.Do("receipt", "verify", restored.Write("r.json", string(r.JSON))).Stdout, "valid: ")
		left, err := u.Artifacts(t.Context(), id)
		harness.Must(t, err)
		u.call("GET /hotcell/v1/runs/"+id+"/artifacts/"+left[0].SHA256, "").expect(t, 200, "word")
	}
	withSecret(u).expect("curl -s https://public.lab.test/digest", 0, sum("a value"))
	restored.Run("--image", "imported", "/busybox", "echo", "here").Expect(t, 0, "here\n")
	restored.CheckLog()
}

// withSecret makes a sandbox whose requests carry the tenant's secret named token.
func withSecret(u *tenant) *sandbox {
	u.t.Helper()
	made := u.call("POST /v2/sandboxes", `{"network": {"allowOut": ["public.lab.test"],
		"rules": {"public.lab.test": [{"transform": {"headers": {"Authorization": "${e2b.secrets.token}"}}}]}}}`).expect(u.t, 201, "sandboxID")
	b, err := u.Connect(u.t.Context(), made.field(u.t, "sandboxID"), 0)
	harness.Must(u.t, err)
	return &sandbox{b, u}
}
