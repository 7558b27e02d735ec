//go:build linux

package spawn

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// finish awaits and reaps a child, and returns its script's failure.
func finish(p *Process) error {
	failure := p.Await()
	_, err := p.Reap()
	return errors.Join(failure, err)
}

func run(s *Script) error {
	p, err := s.Start()
	if err != nil {
		return err
	}
	return finish(p)
}

// output runs a program, and returns the little that it prints.
func output(argv []string, env ...string) (string, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return "", err
	}
	defer r.Close()
	var s Script
	s.Inherit(s.Open("open /dev/null", "/dev/null", unix.O_RDONLY, 0), int(w.Fd()), int(w.Fd()))
	s.Exec(argv[0], argv, env)
	if err := errors.Join(run(&s), w.Close()); err != nil {
		return "", err
	}
	text, err := io.ReadAll(r)
	return string(text), err
}

func TestProgramHasOnlyInheritedDescriptors(t *testing.T) {
	leaky, err := unix.Open("/dev/null", unix.O_RDONLY, 0)
	check(t, err)
	defer unix.Close(leaky)
	// The fourth is the folder that ls is reading.
	if got, err := output([]string{"/bin/ls", "/proc/self/fd"}); got != "0\n1\n2\n3\n" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestInheritCanSwapDescriptors(t *testing.T) {
	dir := t.TempDir()
	var s Script
	s.Inherit(s.Open("open", dir+"/a", unix.O_WRONLY|unix.O_CREAT, 0o600), s.Open("open", dir+"/b", unix.O_WRONLY|unix.O_CREAT, 0o600))
	s.Inherit(1, 0)
	s.Call("write", unix.SYS_WRITE, 0, "b", 1)
	s.Call("write", unix.SYS_WRITE, 1, "a", 1)
	check(t, run(&s))
	for _, name := range []string{"a", "b"} {
		if got, err := os.ReadFile(dir + "/" + name); string(got) != name {
			t.Errorf("%s holds %q: %v", name, got, err)
		}
	}
}

func TestProgramHasDefaultSignals(t *testing.T) {
	signal.Ignore(unix.SIGUSR1)
	defer signal.Reset(unix.SIGUSR1)
	status, err := output([]string{"/bin/cat", "/proc/self/status"})
	check(t, err)
	for _, field := range []string{"SigBlk", "SigIgn"} {
		if !strings.Contains(status, field+":\t0000000000000000\n") {
			t.Errorf("%s is not empty:\n%s", field, status)
		}
	}
}

func TestFailingStepIsNamedAndStopsTheScript(t *testing.T) {
	for name, c := range map[string]struct {
		tolerated unix.Errno
		want      Error
	}{
		"not tolerated":           {0, Error{What: "enter the folder", Errno: unix.ENOENT}},
		"another errno tolerated": {unix.EPERM, Error{What: "enter the folder", Errno: unix.ENOENT}},
		"tolerated":               {unix.ENOENT, Error{What: "execute /dev/null", Errno: unix.EACCES, Exec: true}},
	} {
		dir := t.TempDir()
		var s Script
		s.Call("enter the folder", unix.SYS_CHDIR, dir+"/missing").Tolerate(c.tolerated)
		s.WriteFile("leave a mark", dir+"/mark", "", unix.O_CREAT)
		s.Exec("/dev/null", []string{"null"}, nil)
		err := run(&s)
		if got, ok := errors.AsType[*Error](err); !ok || *got != c.want || !errors.Is(err, c.want.Errno) {
			t.Errorf("%s: got %v, want %v", name, err, &c.want)
		}
		if _, err := os.Stat(dir + "/mark"); (err == nil) != c.want.Exec {
			t.Errorf("%s: the next step's mark: %v", name, err)
		}
	}
}

func TestNulInAnArgumentStartsNothing(t *testing.T) {
	for _, arg := range []any{"a\x00b", []string{"a\x00b"}} {
		var s Script
		s.Call("use the text", unix.SYS_GETPID, arg)
		if _, err := s.Start(); !errors.Is(err, unix.EINVAL) || !strings.Contains(err.Error(), "cannot use the text") {
			t.Errorf("%q: got %v", arg, err)
		}
	}
}

func TestResultsPassBetweenSteps(t *testing.T) {
	dir := t.TempDir()
	var s Script
	s.WriteFile("write", dir+"/from", "some text", unix.O_CREAT)
	buffer := make([]byte, 100)
	n := s.Call("read", unix.SYS_READ, s.Open("open", dir+"/from", unix.O_RDONLY, 0), buffer, len(buffer))
	s.Call("write", unix.SYS_WRITE, s.Open("open", dir+"/to", unix.O_WRONLY|unix.O_CREAT, 0o600), buffer, n)
	check(t, run(&s))
	if got, err := os.ReadFile(dir + "/to"); string(got) != "some text" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestPauseWaitsForResume(t *testing.T) {
	r, w, err := os.Pipe()
	check(t, err)
	defer r.Close()
	var s Script
	var length uintptr
	s.Pause()
	s.Call("write", unix.SYS_WRITE, int(w.Fd()), "resumed", &length)
	p, err := s.Start()
	check(t, errors.Join(err, w.Close()))
	// A child that did not wait would end, having written nothing.
	if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(p.PidFD), Events: unix.POLLIN}}, 30); ready > 0 {
		t.Error("the child did not wait")
	}
	length = 7
	p.Resume()
	check(t, finish(p))
	if got, err := io.ReadAll(r); string(got) != "resumed" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestPausedChildrenDoNotKeepEachOtherWaiting(t *testing.T) {
	for round := 0; round < 100 && !t.Failed(); round++ {
		var children [8]*Process
		var failures [len(children)]error
		var starts sync.WaitGroup
		for i := range children {
			starts.Go(func() {
				s := new(Script)
				s.Pause()
				children[i], failures[i] = s.Start()
			})
		}
		starts.Wait()
		check(t, errors.Join(failures[:]...))
		for _, p := range children {
			p.closePipe() // as the parent's death would
		}
		for _, p := range children {
			if _, err := p.Reap(); err != nil {
				t.Error("a child is still waiting:", err)
				check(t, unix.PidfdSendSignal(p.PidFD, unix.SIGKILL, nil, 0))
				check(t, finish(p))
			}
			runtime.KeepAlive(p) // the child reads its script
		}
	}
}

func TestAwaitReturnsIfAPausedChildIsKilled(t *testing.T) {
	var s Script
	s.Pause()
	p, err := s.Start()
	check(t, err)
	check(t, unix.PidfdSendSignal(p.PidFD, unix.SIGKILL, nil, 0))
	check(t, finish(p))
}

func TestConcurrentStartsUnderGCPressure(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			for j := range 15 {
				word := strings.Repeat(fmt.Sprint(i, j), 100)
				if got, err := output([]string{"/usr/bin/env", "B=" + word}, "A="+word); got != "A="+word+"\nB="+word+"\n" || err != nil {
					t.Errorf("got %q, %v", got, err)
				}
				runtime.GC()
			}
		})
	}
	all.Wait()
}

func TestARemoteScriptHoldsAllThatItPointsTo(t *testing.T) {
	const base = 1 << 20
	s := Remote(base)
	s.Call("write", unix.SYS_WRITE, 7, "text", 4).Tolerate(unix.EBADF)
	s.SetLimit("set a limit", unix.RLIMIT_CORE, 9)
	listing, err := s.Listing()
	check(t, err)
	words := make([]uint64, len(listing)/8)
	_, err = binary.Decode(listing, binary.NativeEndian, words)
	check(t, err)
	want := []uint64{
		binary.NativeEndian.Uint64([]byte("text\x00\x00\x00\x00")), 9, 9,
		unix.SYS_WRITE, 7, base, 4, 0, 0, 0, uint64(unix.EBADF),
		unix.SYS_PRLIMIT64, 0, unix.RLIMIT_CORE, base + 8, 0, 0, 0, 0,
		2,
	}
	if !slices.Equal(words, want) {
		t.Errorf("the listing is %v, want %v", words, want)
	}
	if got := s.FailureAt(1, unix.EPERM).Error(); got != "cannot set a limit: operation not permitted" {
		t.Errorf("the failure reads %q", got)
	}
	s.Call("close", unix.SYS_CLOSE, s.Open("open", "/", 0, 0))
	if _, err := s.Listing(); !errors.Is(err, errLocal) {
		t.Errorf("a step's result as an argument gave %v", err)
	}
}
