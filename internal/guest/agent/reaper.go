//go:build linux

package agent

import (
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
)

// A reaper is the only waiter for the agent's children, orphans included: a
// second one would steal exit statuses.
type reaper struct {
	mark proctree.Mark

	mu      sync.Mutex
	changed sync.Cond
	running map[int]*process
	// started counts the children made. When reaped equals it, none is left.
	started, reaped int
	// retired is set once no more children may be made.
	retired bool
}

func startReaper(mark proctree.Mark) *reaper {
	r := &reaper{mark: mark, running: map[int]*process{}}
	r.changed.L = &r.mu
	go r.loop()
	return r
}

func (r *reaper) loop() {
	r.mu.Lock()
	for {
		for r.reaped == r.started {
			r.changed.Wait()
		}
		started := r.started
		r.mu.Unlock()
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WALL, nil)
		r.mu.Lock()

		if errors.Is(err, unix.ECHILD) {
			r.reaped = started
			r.changed.Broadcast()
		}
		// A child that asked to be traced reports its stops too.
		if p := r.running[pid]; p != nil && !status.Stopped() {
			if p.exit = (wire.Exit{Code: uint8(status.ExitStatus())}); status.Signaled() {
				p.exit = wire.Exit{Signal: uint8(status.Signal())}
			}
			delete(r.running, pid)
			close(p.exited)
		}
	}
}

// start runs script as p, and returns once its program is executing.
func (r *reaper) start(p *process, script *spawn.Script) error {
	// Under the lock, the child cannot be reaped before it is known.
	r.mu.Lock()
	if r.retired {
		r.mu.Unlock()
		return errors.New("the sandbox is ending")
	}
	child, err := script.Start()
	if err != nil {
		r.mu.Unlock()
		return err
	}
	r.expect(p, child.Pid)
	r.mu.Unlock()
	_ = unix.Close(child.PidFD)
	return child.Await()
}

// expect has a new child reaped as p. The lock is held.
func (r *reaper) expect(p *process, pid int) {
	p.pid, r.running[pid] = pid, p
	r.started++
	r.changed.Broadcast()
}

// patience bounds the wait for a signal to take effect. The host must not take the agent for lost.
const patience = time.Second

// The signals below fail only if nobody is left to receive them.

func (r *reaper) signalGroup(p *process, sig unix.Signal) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.running[p.pid] != p:
	case r.mark == 0:
		_ = unix.Kill(-p.pid, sig)
	default:
		r.mark.SignalAll(sig, func(member proctree.Process) bool { return member.Group == p.pid })
	}
}

// signalTree also finds what has left the process's group, or has outlived it.
func (r *reaper) signalTree(p *process, sig unix.Signal) {
	// A group is killed in one stroke. But no other signal may come twice.
	if sig == unix.SIGKILL || !p.tree.On(p.pid) {
		r.signalGroup(p, sig)
	}
	if sig != unix.SIGKILL {
		p.tree.SignalAll(sig, func(proctree.Process) bool { return true })
		return
	}
	killed := make(chan struct{})
	go func() {
		defer close(killed)
		// A tree that outruns one sweep gets another, during which nothing is reaped.
		began := time.Now()
		if p.tree.Kill(os.Getpid()); time.Since(began) > patience {
			r.mu.Lock()
			defer r.mu.Unlock()
			p.tree.Kill(os.Getpid())
		}
	}()
	select {
	case <-killed:
	case <-time.After(patience):
	}
}

// signalAll signals every process but the agent.
func (r *reaper) signalAll(sig unix.Signal) {
	if r.mark == 0 {
		// Linux holds the lock that a fork takes. On gVisor, a child in the making slips through.
		_ = unix.Kill(-1, sig)
		return
	}
	r.mark.SignalAll(sig, func(member proctree.Process) bool { return member.Pid != os.Getpid() })
}

// stopAll returns once every process but the agent has stopped, or else after a while.
func (r *reaper) stopAll() {
	proctree.Stop(func() []int {
		pids, _ := proctree.Pids() // the host watches a pause for itself
		r.signalAll(unix.SIGSTOP)
		return slices.DeleteFunc(pids, func(pid int) bool { return pid == os.Getpid() || r.mark != 0 && !r.mark.On(pid) })
	}, patience)
}

// retire is killAll for good: a request that is still on its way starts nothing.
func (r *reaper) retire() {
	r.mu.Lock()
	r.retired = true
	r.mu.Unlock()
	r.killAll()
}

// killAll returns once the agent is the only process left.
func (r *reaper) killAll() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for started := r.started; r.reaped < started; {
		rest := 10 * time.Millisecond
		if r.mark == 0 {
			r.signalAll(unix.SIGKILL)
		} else {
			// The lock keeps the dead from being reaped meanwhile, as Kill needs.
			r.mark.Kill(os.Getpid())
			rest *= 10
		}
		// Either way can miss one.
		again := time.AfterFunc(rest, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.changed.Broadcast()
		})
		r.changed.Wait()
		again.Stop()
	}
}
