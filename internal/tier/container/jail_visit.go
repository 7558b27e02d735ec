//go:build linux

package container

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/bundle"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
)

// A visitor is a short-lived child of hotcell's that has the rights of a jail's owners over its
// files. It stays outside its other namespaces, where the jail cannot see it, and runs nothing of the jail's.

// visit begins a visitor's script, and returns the step that opens the jail's root.
func (j *Jail) visit() (s *spawn.Script, root *spawn.Step) {
	const what = "look into the jail"
	s = new(spawn.Script)
	s.Call(what, unix.SYS_SETNS, s.Open(what, j.wall.namespace("user"), unix.O_RDONLY, 0), unix.CLONE_NEWUSER)
	return s, s.Open(what, "/proc/"+strconv.Itoa(j.Pid())+"/root", unix.O_PATH, 0)
}

// Dial connects to a socket in the jail. No link there leads out of it.
func (j *Jail) Dial(name string) (*net.UnixConn, error) {
	const what = "connect to the runtime"
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	socket := os.NewFile(uintptr(fd), name)
	defer socket.Close()
	address := &unix.RawSockaddrUnix{Family: unix.AF_UNIX}
	for i := range min(len(name), len(address.Path)-1) {
		address.Path[i] = int8(name[i])
	}
	s, root := j.visit()
	s.Call(what, unix.SYS_FCHDIR, root)
	s.Call(what, unix.SYS_CHROOT, ".")
	s.Call(what, unix.SYS_CONNECT, fd, address, unix.SizeofSockaddrUnix)
	if err := s.Run(); err != nil {
		return nil, err
	}
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

// Pack is that of [tier.Packing].
func (j *Jail) Pack(_ context.Context, areas *wire.Areas, receive func(io.Reader) error) error {
	packed, out, err := os.Pipe()
	if err != nil {
		return err
	}
	s, root := j.visit()
	s.Inherit(root, out.Fd(), out.Fd())
	s.PassCaps(1 << unix.CAP_DAC_READ_SEARCH)
	job := bundle.Job{Areas: *areas, Root: JailRoot, Uppers: map[string]string{wire.RootArea: jailImage, wire.WorkspaceArea: JailChanges}}
	s.Exec("/proc/self/exe", job.Argv(), nil)
	child, err := s.Start()
	if _ = out.Close(); err != nil { // the child has its own
		return errors.Join(err, packed.Close())
	}
	if err = child.Await(); err == nil {
		err = receive(packed)
	}
	_ = packed.Close() // which ends one that has more to write, as hotcell's death does
	_, unreaped := child.Reap()
	return cmp.Or(err, unreaped)
}
