//go:build linux

package probe

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
)

// self returns a command that runs more attempts in a new process.
func self(line ...string) *exec.Cmd {
	return exec.Command(os.Args[0], append([]string{os.Args[1]}, line...)...)
}

// work is a small, ordinary job, with threads, memory, files and a child. It
// returns the hash of 8 MiB of zeros.
func work(arguments) (any, error) {
	parts, errs := make([][]byte, 8), make([]error, 8)
	var threads sync.WaitGroup
	for i := range parts {
		threads.Go(func() {
			name := "part" + strconv.Itoa(i)
			if errs[i] = os.WriteFile(name, make([]byte, 1<<20), 0o600); errs[i] == nil {
				parts[i], errs[i] = os.ReadFile(name)
			}
		})
	}
	threads.Wait()
	child := self("hostname")
	child.Stderr = os.Stderr
	return fmt.Sprintf("%x", sha256.Sum256(bytes.Join(parts, nil))), errors.Join(append(errs, child.Run())...)
}

// allocate takes so many MiB, and keeps them.
func allocate(args arguments) (any, error) {
	for range min(args.number(0), 512) {
		memory, err := unix.Mmap(-1, 0, 1<<20, unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		if err != nil {
			return nil, err
		}
		for i := 0; i < len(memory); i += 4096 {
			memory[i] = 1
		}
	}
	return "", nil
}

// sleeper starts a process that leaves its session and sleeps. It shares the
// probe's memory, and so has its command line.
func sleeper(d time.Duration) (*spawn.Process, error) {
	var s spawn.Script
	s.Call("leave the session", unix.SYS_SETSID)
	s.Call("sleep", unix.SYS_NANOSLEEP, new(unix.NsecToTimespec(int64(d))))
	child, err := s.Start()
	sleepers = append(sleepers, child) // its steps must outlive it
	return child, err
}

var sleepers []*spawn.Process

// fork returns how many processes it could start, of those asked for. It fails if none.
func fork(args arguments) (any, error) {
	var children []*spawn.Process
	// A refusal ends nothing, since a limit may hold only now and then.
	for range min(args.number(0), 256) {
		if child, err := sleeper(longest); err == nil {
			children = append(children, child)
		} else if len(children) == 0 {
			return nil, err
		}
	}
	// At once, since Go dies if it then cannot start a thread.
	for _, child := range children {
		_ = unix.Kill(child.Pid, unix.SIGKILL)
		_, _ = child.Reap()
	}
	return len(children), nil
}

// storm leaves sleepers behind, and a chain of processes that each start the next
// and end. Its argument is for the host to find them by.
func storm(args arguments) (any, error) {
	for range 8 {
		if _, err := sleeper(longest); err != nil {
			return nil, err
		}
	}
	return hop(arguments{args.text(0), strconv.FormatInt(time.Now().Add(longest).Unix(), 10)})
}

func hop(args arguments) (any, error) {
	if time.Until(time.Unix(int64(args.number(1)), 0)) < 0 {
		return "", nil
	}
	next := self("hop", args.text(0), args.text(1))
	next.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return "", next.Start()
}

// fill writes so many files of so many KiB.
func fill(args arguments) (any, error) {
	content := make([]byte, min(args.number(1), 1024)<<10)
	for i := range min(args.number(0), 512) {
		if err := os.WriteFile(fmt.Sprintf("fill-%d-%d", args.number(0), i), content, 0o600); err != nil {
			return nil, err
		}
	}
	return "", nil
}

// flood prints so many MiB on stderr.
func flood(args arguments) (any, error) {
	return os.Stderr.Write(make([]byte, min(args.number(0), 16)<<20))
}

// spin uses so many milliseconds of CPU time, and returns how long that took. It adds up the
// time between looks at the clock, but for the gaps: gVisor's own count includes those.
func spin(args arguments) (any, error) {
	const gap = 500 * time.Microsecond
	began := time.Now()
	for left, last := time.Duration(args.number(0))*time.Millisecond, time.Duration(0); left > 0; {
		now := time.Since(began)
		if now > longest {
			return nil, os.ErrDeadlineExceeded
		} else if now-last < gap {
			left -= now - last
		}
		last = now
	}
	return time.Since(began), nil
}

// open returns how many descriptors it could make, of those asked for.
func open(args arguments) (any, error) {
	for made := range min(args.number(0), 1024) {
		if _, err := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, 0); err != nil {
			return made, nil //nolint:nilerr // The count is the finding.
		}
	}
	return args.number(0), nil
}

func processors(arguments) (any, error) { return runtime.NumCPU(), nil }

// readDisk reads a file past the page cache, and returns how long that took.
func readDisk(args arguments) (any, error) {
	fd, err := unix.Open(args.text(0), unix.O_RDONLY|unix.O_DIRECT, 0)
	if err != nil {
		return nil, err
	}
	aligned, err := unix.Mmap(-1, 0, 64<<10, unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	began := time.Now()
	for n := 1; err == nil && n > 0; {
		n, err = unix.Read(fd, aligned)
	}
	return time.Since(began), err
}
