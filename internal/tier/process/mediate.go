//go:build linux

package process

import (
	"bytes"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/linux/seccomp"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// A mediator answers the calls that the sandbox's filter refers to the host.
//
// The caller can change its memory and its descriptors at any moment. So where an
// answer rests on those, the mediator makes the call itself, on the very file or
// process that it checked. Once hotcell is gone, every referred call fails.
type mediator struct {
	listener seccomp.Listener
	folder   *folder
	mark     proctree.Mark
	agent    int
	// spent is the CPU time that it has used, which counts as the sandbox's.
	spent *atomic.Int64
	// broker is set if the filter refers sockets, of which sockets counts those that it serves.
	broker  tier.Broker
	sockets atomic.Int64
}

// serve closes gone once the sandbox has no process left.
func (m *mediator) serve(gone chan<- struct{}) {
	defer close(gone)
	defer unix.Close(int(m.listener))
	// The thread is never unlocked, so it ends with the goroutine.
	runtime.LockOSThread()
	if m.folder.uid != os.Geteuid() {
		// On files, it has the sandbox's rights in place of root's.
		_, _ = unix.SetfsgidRetGid(m.folder.gid)
		_, _ = unix.SetfsuidRetUid(m.folder.uid)
	}
	began, idle := time.Now(), threadTime()
	for call, ok := m.listener.Next(); ok; call, ok = m.listener.Next() {
		switch form, ofFile := fileCalls()[call.Number]; {
		case ofFile:
			m.file(call, form)
		case call.Number == unix.SYS_SOCKET:
			m.socket(call)
		case call.Number == unix.SYS_CONNECT:
			m.connect(call)
		default:
			m.process(call)
		}
		// It is in no cgroup of the sandbox's, so it holds itself to the same rate.
		spent := threadTime() - idle
		if m.spent.Store(int64(spent)); m.folder.watcher.Limits.CPUs > 0 {
			time.Sleep(min(time.Duration(float64(spent)/float64(m.folder.watcher.Limits.CPUs))-time.Since(began), time.Second))
		}
	}
}

func threadTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // fails only on a bad clock
	return time.Duration(now.Nano())
}

// read returns up to size bytes of the caller's memory.
func (m *mediator) read(call *seccomp.Call, address uint64, size int) ([]byte, error) {
	memory, err := m.openOwn(call, "mem", unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer unix.Close(memory)
	buffer := make([]byte, size)
	n, err := unix.Pread(memory, buffer, int64(address))
	if err != nil {
		return nil, unix.EFAULT
	}
	return buffer[:n], nil
}

func (m *mediator) readPath(call *seccomp.Call, address uint64) (string, error) {
	buffer, err := m.read(call, address, unix.PathMax)
	path, _, terminated := bytes.Cut(buffer, []byte{0})
	if err == nil && !terminated {
		err = unix.ENAMETOOLONG
	}
	return string(path), err
}

// openOwn opens something in the calling thread's folder in /proc.
func (m *mediator) openOwn(call *seccomp.Call, name string, flags int) (int, error) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(int(call.Thread))+"/"+name, flags|unix.O_CLOEXEC, 0)
	if err == nil && !m.listener.Waiting(call) {
		_ = unix.Close(fd)
		return -1, unix.ESRCH
	}
	return fd, err
}
