//go:build linux

// Package preload is the program that imports Python modules once and forks itself into many
// sandboxes, and the host's end of its socket. The program decides nothing: the way into a
// sandbox is a list of system calls that the tier writes.
package preload

import (
	_ "embed" // for the program
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
)

// How long the imports may take, and how long a fork.
const (
	ImportPatience = time.Minute
	forkPatience   = 10 * time.Second
)

// These are parent.py's too.
const firstPassed, maxListing = 4, 1 << 20

var (
	//go:embed parent.py
	parent string
	//go:embed seeds.py
	seeds string
)

// Command returns the program, and the source to write to its stdin. With execute set, a child
// reads an [Execution] in place of serving cells.
func Command(modules []string, execute bool) (argv []string, source []byte) {
	// Strings cannot fail, and one in JSON is one in Python too.
	settings, _ := json.Marshal(map[string]any{ //nolint:errchkjson // See above.
		"modules": append([]string{}, modules...), "execute": execute, "kernel": string(kernels.PythonModule()), "seeds": seeds,
	})
	literal, _ := json.Marshal(string(settings)) //nolint:errchkjson // See above.
	return []string{"python3", "-c", "import sys; sys.path[:] = filter(None, sys.path); exec(sys.stdin.buffer.read())"}, fmt.Appendf(nil, "%s\nmain(%s)\n", parent, literal)
}

// Execution returns what has a child execute a command, with all that the fork has left it.
func Execution(command *wire.Command) []byte {
	line, _ := json.Marshal(command) //nolint:errchkjson // Strings cannot fail.
	return append(line, '\n')
}

// ErrEnded means that the program is gone, as it is once a package of its image has changed.
var ErrEnded = errors.New("the parent has ended")

// A Parent is the host's end. It implements [tier.Forker].
type Parent struct {
	// Loaded is set by Await.
	Loaded

	// mu is held through a fork, of which the program makes one at a time.
	mu     sync.Mutex
	socket *net.UnixConn
}

// Loaded is what the program has imported.
type Loaded struct {
	// Python is its version, and Modules has that of each, where it tells one.
	Python  string            `json:"python"`
	Modules map[string]string `json:"modules"`
	Missing []string          `json:"missing"`
	// Address is where the program puts a listing.
	Address uintptr `json:"address"`
}

// New returns a parent and the program's end of its socket, which the caller must close.
func New() (*Parent, *os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "parent"), os.NewFile(uintptr(pair[1]), "host")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return &Parent{socket: conn.(*net.UnixConn)}, theirs, nil
}

// Close ends the program, and every call.
func (p *Parent) Close() { _ = p.socket.Close() }

// Await returns once the program has made its imports.
func (p *Parent) Await() error {
	message := make([]byte, 32<<10)
	_ = p.socket.SetDeadline(time.Now().Add(ImportPatience)) // if it is closed, the read says so
	n, err := p.socket.Read(message)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("the imports took more than %v", ImportPatience)
	} else if err != nil {
		return ended(err)
	}
	return json.Unmarshal(message[:n], &p.Loaded)
}

// Fork implements [tier.Forker].
func (p *Parent) Fork(fds []int, write func(s *spawn.Script, first int)) (pid int, err error) {
	s := spawn.Remote(p.Address)
	write(s, firstPassed)
	listing, err := s.Listing()
	if err != nil {
		return 0, err
	} else if len(listing) > maxListing {
		return 0, unix.EMSGSIZE
	}
	var reply struct{ Pid, Step, Errno int64 }
	if err := p.exchange(listing, fds, &reply); err != nil {
		return 0, ended(err)
	}
	if reply.Pid <= 1 {
		return 0, s.FailureAt(int(reply.Step), syscall.Errno(reply.Errno))
	}
	return int(reply.Pid), nil
}

func (p *Parent) exchange(listing []byte, fds []int, reply any) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.socket.SetDeadline(time.Now().Add(forkPatience)) // if it is closed, the write says so
	_, _, err := p.socket.WriteMsgUnix(listing, unix.UnixRights(fds...), nil)
	if err == nil {
		err = binary.Read(p.socket, binary.NativeEndian, reply)
	}
	if err != nil {
		p.Close() // a late reply would be taken for the next one's
	}
	return err
}

func ended(err error) error {
	if errors.Is(err, net.ErrClosed) || errors.Is(err, io.EOF) || errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		return ErrEnded
	}
	return err
}
