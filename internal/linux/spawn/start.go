//go:build linux

package spawn

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/sigmask"
)

// cloneAndReplay makes the system call trap, a clone or clone3, and returns its
// raw result in the parent. The child replays the steps and never returns. It
// runs on the parent's stack pointer, so it touches no stack.
func cloneAndReplay(trap, a1, a2, a3, a4, a5 uintptr, first *Step) uintptr

// Creating is the What of an [Error] in the clone itself.
const Creating = "create the process"

// cloneArgs is the kernel's struct clone_args.
type cloneArgs struct {
	flags, pidfd, childTID, _, exitSignal uint64
	_, _, _, _, _                         uint64
	cgroup                                uint64
}

// A Process is a child that replays a script. The caller must call
// [Process.Await], reap the child and close PidFD.
type Process struct {
	Pid   int
	PidFD int

	script *Script
	args   cloneArgs
	pidfd  int32
	// sharing is cleared by the kernel once the child has left our memory.
	sharing uint32
}

// Pause appends a step that waits for [Process.Resume].
func (s *Script) Pause() {
	s.paused = true
	// With its own copy closed, the child sees the end if the parent dies.
	s.Call("close the parent's end of a pipe", unix.SYS_CLOSE, &s.resume[1])
	s.Call("wait for the parent", unix.SYS_READ, &s.resume[0], new(byte), 1)
}

// pausing is held from the making of a child's pipe until its clone. Two children that each
// had a copy of the other's pipe would wait for ever, once the parent had died.
var pausing sync.Mutex

// Start clones the child, which begins to replay the script at once.
func (s *Script) Start() (*Process, error) {
	if s.err != nil {
		return nil, s.err
	}
	if s.paused {
		pausing.Lock()
		defer pausing.Unlock()
		var pipe [2]int
		if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
			return nil, &Error{What: "make a pipe", Errno: err.(syscall.Errno)} //nolint:errorlint // Pipe2 returns a bare errno.
		}
		s.resume = [2]uintptr{uintptr(pipe[0]), uintptr(pipe[1])}
	}
	p := &Process{script: s, sharing: 1}
	if s.Beneath != nil {
		if err := p.cloneBeneath(); err != nil {
			p.closePipe()
			return nil, err
		}
		return p, nil
	}
	result := p.clone()
	if errno := -result; errno <= maxErrno {
		p.closePipe()
		return nil, &Error{What: Creating, Errno: syscall.Errno(errno)}
	}
	p.Pid, p.PidFD = int(result), int(p.pidfd)
	return p, nil
}

func (p *Process) clone() uintptr {
	s := p.script
	flags := s.Flags | unix.CLONE_VM | unix.CLONE_PIDFD | unix.CLONE_CHILD_CLEARTID
	if flags&unix.CLONE_VFORK != 0 {
		flags, p.sharing = flags&^unix.CLONE_CHILD_CLEARTID, 0 // the call itself waits
	}
	pidfd, sharing := s.address(&p.pidfd), s.address(&p.sharing)

	// A Go signal handler must never run in the child. It inherits this mask,
	// and Exec lifts it only once the handlers are gone.
	restore := sigmask.BlockAll()
	defer restore()

	if s.Cgroup <= 0 {
		// Plain clone, as filters commonly refuse clone3. The child's tid is the
		// fourth argument on amd64 and the fifth on arm64; the other is unused.
		return cloneAndReplay(unix.SYS_CLONE, flags|uintptr(unix.SIGCHLD), 0, pidfd, sharing, sharing, s.first)
	}
	p.args = cloneArgs{
		flags: uint64(flags) | unix.CLONE_INTO_CGROUP, exitSignal: uint64(unix.SIGCHLD),
		pidfd: uint64(pidfd), childTID: uint64(sharing), cgroup: uint64(s.Cgroup),
	}
	return cloneAndReplay(unix.SYS_CLONE3, s.address(&p.args), unsafe.Sizeof(p.args), 0, 0, 0, s.first)
}

// Run replays a script that executes no program, to its end.
func (s *Script) Run() error {
	child, err := s.Start()
	if err != nil {
		return err
	}
	failure := child.Await()
	_, err = child.Reap()
	return cmp.Or(failure, err)
}

// Resume lets the child go past [Script.Pause].
func (p *Process) Resume() {
	// One byte into an empty pipe whose other end we hold cannot fail.
	_, _ = unix.Write(int(p.script.resume[1]), []byte{0})
}

// Await waits until the child has executed its program or has died, and returns
// the [Error] of the step that failed, if one did.
func (p *Process) Await() error {
	const futexWait = 0
	for atomic.LoadUint32(&p.sharing) != 0 {
		_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&p.sharing)), futexWait, 1, 0, 0, 0)
	}
	p.closePipe()
	failure := p.script.failure()
	// A child may live long, and a step that the caller keeps must not keep the rest.
	for step := p.script.first; step != nil; {
		step, step.next = step.next, nil
	}
	p.script = new(Script)
	return failure
}

func (p *Process) closePipe() {
	if s := p.script; s.paused {
		s.paused = false
		_ = unix.Close(int(s.resume[0]))
		_ = unix.Close(int(s.resume[1]))
	}
}

// Reap waits for the child, which must be dead or dying, and closes PidFD. It
// gives up on one that is stuck in the kernel, and may then be called again.
func (p *Process) Reap() (*unix.Rusage, error) {
	const patience = 30_000 // milliseconds
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(p.PidFD), Events: unix.POLLIN}}, patience)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if ready <= 0 {
			return nil, cmp.Or(err, error(unix.ETIMEDOUT))
		}
		resources := new(unix.Rusage)
		if _, err := unix.Wait4(p.Pid, nil, 0, resources); err != nil {
			return nil, err
		}
		return resources, unix.Close(p.PidFD)
	}
}
