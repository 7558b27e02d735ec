//go:build linux

package agent

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
)

// A Setup is what an agent does for itself where the sandbox has a kernel of its own, which
// hotcell's launcher cannot reach into. It comes before any request.
type Setup struct {
	// Door is an empty folder, for mounts that no workload is to see. With Changes set, the
	// workspace's upper layer is mounted there.
	Door    string
	Changes bool
	// Lent lists what the host has mounted in writable folders. Each becomes a mount here too,
	// so that it cannot be removed or renamed.
	Lent    [][]byte
	Sockets []Socket
	// Filters are the agent's own, which also put [SetupCaps] out of its reach.
	Filters [][]byte
	// Renaming is set where the sandbox's one id is root to its kernel, and a command is to know
	// it by other numbers. It is the filter that takes from a command the means to do the same.
	Renaming []byte
	// Restorable keeps the sockets that set the capture up, for after a restore. By then the agent's
	// filter lets it make none of their kind.
	Restorable bool `json:",omitempty"`
}

// SetupCaps are the capabilities that a [Setup] takes.
const SetupCaps spawn.Caps = 1<<unix.CAP_SYS_ADMIN | 1<<unix.CAP_NET_ADMIN | 1<<unix.CAP_NET_RAW | 1<<unix.CAP_NET_BIND_SERVICE | 1<<unix.CAP_SETFCAP

// A Socket is that of package capture, which the agent must start without.
type Socket struct {
	Family, Kind, Protocol int
	Bind                   []byte `json:",omitempty"`
	Send                   []byte `json:",omitempty"`
	Table                  []byte `json:",omitempty"`
	Level                  int    `json:",omitempty"`
}

// setUp ends with one byte on the channel, by which the host knows that the kernel has started.
func (a *agent) setUp() (err error) {
	s := a.Setup
	if s.Changes {
		if a.Changes, err = takeMount(s.Door); err != nil {
			return fmt.Errorf("open the workspace's changes: %w", err)
		}
	}
	if err := sealDevices(); err != nil {
		return fmt.Errorf("make /dev read-only: %w", err)
	}
	if err := a.meterPids(); err != nil {
		return fmt.Errorf("count the workload's processes: %w", err)
	}
	for _, name := range append(wire.Texts(s.Lent), "/proc/sys") {
		if err := cmp.Or(bindOnItself(name), remountReadOnly(name)); err != nil {
			return fmt.Errorf("mount %s: %w", name, err)
		}
	}
	if err := a.OpenSockets(s.Sockets); err != nil {
		return err
	}
	for _, filter := range s.Filters {
		if err := InstallFilter(filter); err != nil {
			return err
		}
	}
	_, err = os.Stdout.Write([]byte{0})
	return err
}

// InstallFilter puts every thread of the process under a seccomp filter.
func InstallFilter(filter []byte) error {
	program := unix.SockFprog{Len: uint16(len(filter) / unix.SizeofSockFilter), Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0]))}
	// A result above zero is a thread that would not take it.
	if thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); thread != 0 {
		return fmt.Errorf("install the seccomp filter: %w", errno)
	}
	return nil
}

// takeMount returns a descriptor that is then the only way to what was mounted on dir.
func takeMount(dir string) (int, error) {
	fd, err := unix.Open(dir, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	return fd, errors.Join(err, unix.Unmount(dir, unix.MNT_DETACH))
}

// sealDevices leaves /dev as a container's. gVisor refuses to write to a device on a read-only
// mount, so each gets a mount of its own.
func sealDevices() error {
	err := errors.Join(os.RemoveAll("/dev/fuse"), os.RemoveAll("/dev/net"))
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		err = errors.Join(err, bindOnItself("/dev/"+name))
	}
	return errors.Join(err, remountReadOnly("/dev"))
}

func bindOnItself(path string) error { return unix.Mount(path, path, "", unix.MS_BIND, "") }

func remountReadOnly(path string) error {
	return unix.Mount("", path, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY, "")
}

// meterPids makes a cgroup for commands to join. It only counts: gVisor checks pids.max at one
// fork in seven, since it charges whichever of a task's hierarchies comes first in a map.
func (a *agent) meterPids() error {
	dir := a.Setup.Door + "/workload"
	if err := unix.Mount("cgroup", a.Setup.Door, "cgroup", 0, "pids"); err != nil {
		return err
	} else if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	tasks, err := unix.Open(dir+"/tasks", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if a.Tasks = []int{tasks}; err == nil {
		a.pids, err = unix.Open(dir+"/pids.current", unix.O_CLOEXEC, 0)
	}
	return errors.Join(err, unix.Unmount(a.Setup.Door, unix.MNT_DETACH))
}

// OpenSockets sets up the capture, and so Resolver and Captured.
func (a *Config) OpenSockets(sockets []Socket) error {
	for i := range sockets {
		if err := a.openSocket(&sockets[i]); err != nil {
			return fmt.Errorf("capture the sandbox's traffic, at step %d: %w", i+1, err)
		}
	}
	return nil
}

func (a *Config) openSocket(s *Socket) error {
	fd, err := unix.Socket(s.Family, s.Kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, s.Protocol)
	switch {
	case err != nil:
		return err
	case s.Bind == nil && a.Setup != nil && a.Setup.Restorable:
		a.configurers = append(a.configurers, configurer{s, fd})
		return s.configure(fd)
	case s.Bind == nil:
		return errors.Join(s.configure(fd), unix.Close(fd))
	}
	if _, _, errno := unix.Syscall(unix.SYS_BIND, uintptr(fd), uintptr(unsafe.Pointer(&s.Bind[0])), uintptr(len(s.Bind))); errno != 0 {
		return errno
	} else if a.Resolver == 0 {
		a.Resolver = fd
		return nil
	}
	a.Captured = append(a.Captured, fd)
	return errors.Join(unix.SetsockoptInt(fd, unix.SOL_TCP, unix.TCP_NODELAY, 1), unix.Listen(fd, 4096))
}

// A configurer is a socket that has set a route or a table.
type configurer struct {
	*Socket
	fd int
}

func (s *Socket) configure(fd int) error {
	if s.Table == nil {
		return askNetlink(fd, s.Send)
	}
	const replaceTable = 64 // IPT_SO_SET_REPLACE
	return unix.SetsockoptString(fd, s.Level, replaceTable, string(s.Table))
}

func askNetlink(fd int, request []byte) error {
	if _, err := unix.Write(fd, request); err != nil {
		return err
	}
	reply := make([]byte, unix.SizeofNlMsghdr+4)
	_, _ = unix.Read(fd, reply) // the kernel has answered by now, if it objects
	if code := int32(binary.NativeEndian.Uint32(reply[unix.SizeofNlMsghdr:])); code != 0 {
		return unix.Errno(-code)
	}
	return nil
}

// rename has a command born in a user namespace in which root's ids are its own.
func (a *agent) rename(s *spawn.Script) {
	const what = "take the account's ids"
	s.Flags |= unix.CLONE_NEWUSER
	s.WriteFile(what, "/proc/self/setgroups", "deny", 0)
	s.WriteFile(what, "/proc/self/uid_map", fmt.Sprint(a.UID, 0, 1), 0)
	s.WriteFile(what, "/proc/self/gid_map", fmt.Sprint(a.GID, 0, 1), 0)
	s.Seccomp(a.Setup.Renaming, 0)
}
