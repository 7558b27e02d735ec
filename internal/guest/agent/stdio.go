//go:build linux

package agent

import (
	"fmt"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
)

// stdio is the agent's side of a process's descriptors 0, 1 and 2.
type stdio struct {
	ends     [3]end
	terminal bool
}

// An end is a pipe or a terminal. Its file is nil if it has been merged away.
type end struct {
	// attached is held by the one stream that uses the file.
	attached sync.Mutex
	file     *os.File
	// lingers is set once the file is left to [process.linger].
	lingers bool
}

// open makes pipes or a terminal, and returns the process's three descriptors.
func (s *stdio) open(command *wire.Command) (theirs []int, err error) {
	if s.terminal = command.Terminal != nil; s.terminal {
		theirs, err = s.openTerminal(command.Terminal)
	} else {
		theirs, err = s.openPipes(command.Merge)
	}
	if err != nil {
		return theirs, fmt.Errorf("make stdio: %w", err)
	}
	return theirs, nil
}

func (s *stdio) openPipes(merge bool) (theirs []int, err error) {
	for fd := range s.ends {
		if fd == 2 && merge {
			return append(theirs, theirs[1]), nil
		}
		var pipe [2]int
		if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
			return theirs, err
		}
		ours, other := pipe[0], pipe[1]
		if fd == 0 {
			ours, other = other, ours
		}
		theirs, err = append(theirs, other), unix.SetNonblock(ours, true)
		if s.ends[fd].file = os.NewFile(uintptr(ours), "pipe"); err != nil {
			return theirs, err
		}
	}
	return theirs, nil
}

func (s *stdio) openTerminal(size *wire.Size) (theirs []int, err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/ptmx", flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(master), "terminal")
	s.ends[0].file, s.ends[1].file = file, file
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return nil, err
	}
	peer, err := openPeer(master, flags)
	if err != nil {
		return nil, err
	}
	return []int{peer, peer, peer}, resize(file, size)
}

// openPeer goes by the master if it can, since a workload may be able to replace a path.
func openPeer(master, flags int) (int, error) {
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, uintptr(flags))
	if errno == 0 {
		return int(peer), nil
	} else if errno != unix.ENOTTY {
		return 0, errno
	}
	// gVisor lacks that request. Its /dev is read-only.
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return 0, err
	}
	return unix.Open(fmt.Sprint("/dev/pts/", number), flags, 0)
}

func resize(terminal *os.File, size *wire.Size) error {
	return control(terminal, func(fd int) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Cols})
	})
}

// announceResize signals a terminal's whole session. gVisor signals nobody, and tells only a
// member which group is in the foreground.
func announceResize(session int) {
	pids, _ := proctree.Pids() // with none, there is nobody to tell
	for _, pid := range pids {
		if own, err := unix.Getsid(pid); err == nil && own == session {
			_ = unix.Kill(pid, unix.SIGWINCH) // it may have ended
		}
	}
}

// control calls use with the descriptor of a file, which stays open meanwhile.
func control(file *os.File, use func(fd int) error) error {
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	if closed := conn.Control(func(fd uintptr) { err = use(int(fd)) }); closed != nil {
		return closed
	}
	return err
}

func (s *stdio) close() {
	for fd := range s.ends {
		end := &s.ends[fd]
		end.attached.Lock()
		if !end.lingers {
			_ = end.file.Close() // nil and closed files are fine
		}
		end.attached.Unlock()
	}
}

func closeAll(fds []int) {
	for _, fd := range slices.Compact(slices.Clone(fds)) {
		_ = unix.Close(fd)
	}
}
