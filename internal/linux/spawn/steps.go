//go:build linux

package spawn

import (
	"encoding/binary"
	"math"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Open appends the opening of a file, and returns its descriptor.
func (s *Script) Open(what, path string, flags, mode int) *Step {
	return s.Call(what, unix.SYS_OPENAT, unix.AT_FDCWD, path, flags|unix.O_CLOEXEC, mode)
}

// WriteFile appends one write of data to path, opened with the extra flags.
func (s *Script) WriteFile(what, path, data string, flags int) {
	fd := s.Open(what, path, unix.O_WRONLY|flags, 0o644)
	if data != "" {
		s.Call(what, unix.SYS_WRITE, fd, unsafe.Slice(unsafe.StringData(data), len(data)), len(data)) // a copy of a CA bundle would show
	}
	s.Call(what, unix.SYS_CLOSE, fd)
}

// Prctl appends a prctl.
func (s *Script) Prctl(what string, args ...any) *Step {
	return s.Call(what, unix.SYS_PRCTL, args...)
}

// SetLimit sets an rlimit, soft and hard.
func (s *Script) SetLimit(what string, resource int, limit uint64) *Step {
	return s.Call(what, unix.SYS_PRLIMIT64, 0, resource, &unix.Rlimit{Cur: limit, Max: limit})
}

// Inherit makes fds, each an int or a *Step, the child's descriptors 0, 1, 2 and
// so on. Every other one, whoever opened it, is closed before the next step.
func (s *Script) Inherit(fds ...any) {
	const what = "pass descriptors"
	// Copies above the targets first, so that no source is overwritten.
	copies := make([]*Step, len(fds))
	for i, fd := range fds {
		copies[i] = s.Call(what, unix.SYS_FCNTL, fd, unix.F_DUPFD_CLOEXEC, len(fds))
	}
	for i, fd := range copies {
		s.Call(what, unix.SYS_DUP3, fd, i, 0)
	}
	s.Call("close other descriptors", unix.SYS_CLOSE_RANGE, len(fds), math.MaxUint32, 0)
}

// SetGroups makes groups the child's only supplementary ones.
func (s *Script) SetGroups(groups ...int) {
	var ids []byte
	for _, group := range groups {
		ids = binary.NativeEndian.AppendUint32(ids, uint32(group))
	}
	s.Call("set the supplementary groups", unix.SYS_SETGROUPS, len(groups), ids)
}

// SetID sets the child's user and group. The child keeps its capabilities unless
// it was root in its own user namespace.
func (s *Script) SetID(uid, gid int) {
	s.Call("set the group id", unix.SYS_SETRESGID, gid, gid, gid)
	s.Call("set the user id", unix.SYS_SETRESUID, uid, uid, uid)
}

// Caps is a set of capabilities, with bit n for capability n.
type Caps uint64

// KeepCaps leaves the child only keep, of those that it holds, in its bounding
// set too. To drop any, it must hold CAP_SETPCAP.
func (s *Script) KeepCaps(held, keep Caps) {
	s.BoundCaps(held, keep)
	s.SetCaps(keep)
}

// SetCaps is the part of [Script.KeepCaps] that leaves the bounding set alone.
func (s *Script) SetCaps(keep Caps) { s.capset(keep, 0) }

// BoundCaps is the other part.
func (s *Script) BoundCaps(held, keep Caps) {
	for c := range 64 {
		if held&^keep&(1<<c) != 0 {
			// EINVAL: the kernel has no such capability.
			s.Prctl("drop capabilities", unix.PR_CAPBSET_DROP, c).Tolerate(unix.EINVAL)
		}
	}
}

// PassCaps leaves a child that holds every capability only caps, and carries
// them across exec whatever its id.
func (s *Script) PassCaps(caps Caps) {
	s.KeepCaps(^Caps(0), caps)
	s.capset(caps, caps)
	for c := range 64 {
		if caps&(1<<c) != 0 {
			s.Prctl("keep capabilities", unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_RAISE, c)
		}
	}
}

// capset also clears the ambient capabilities that are not inheritable.
func (s *Script) capset(held, inheritable Caps) {
	var data [2]unix.CapUserData
	for i := range data {
		data[i] = unix.CapUserData{Effective: uint32(held), Permitted: uint32(held), Inheritable: uint32(inheritable)}
		held, inheritable = held>>32, inheritable>>32
	}
	s.Call("set capabilities", unix.SYS_CAPSET, &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &data)
}

// Seccomp installs a filter, given as the kernel's array of sock_filter.
func (s *Script) Seccomp(filter []byte, flags int) {
	const what = "install the seccomp filter"
	program := &[2]uintptr{uintptr(len(filter) / unix.SizeofSockFilter), s.word(what, filter)} // struct sock_fprog
	s.Call(what, unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, program)
}

// Exec ends the script with a program, which finds every signal unblocked and
// at its default action.
func (s *Script) Exec(path string, argv, env []string) {
	s.resetSignals()
	s.Call("execute "+path, unix.SYS_EXECVE, path, argv, env)
}

// ExecFD is Exec for a program that is open as a descriptor.
func (s *Script) ExecFD(name string, fd int, argv, env []string) {
	s.resetSignals()
	s.Call("execute "+name, unix.SYS_EXECVEAT, fd, "", argv, env, unix.AT_EMPTY_PATH)
}

func (s *Script) resetSignals() {
	const what, sigsetSize = "reset signals", 8
	zero := new([4]uint64) // SIG_DFL as a struct sigaction, and an empty set
	for sig := 1; sig <= 64; sig++ {
		if sig != int(unix.SIGKILL) && sig != int(unix.SIGSTOP) {
			s.Call(what, unix.SYS_RT_SIGACTION, sig, zero, 0, sigsetSize)
		}
	}
	s.Call(what, unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, zero, 0, sigsetSize)
}
