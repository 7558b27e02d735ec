//go:build linux

package seccomp

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/sigmask"
)

// A Listener is the descriptor on which the calls that a filter refers arrive.
type Listener int

// ListenerFlags returns the flags with which a filter gets a listener.
func ListenerFlags() int {
	// Since Linux 5.19 a call that is being answered can be spared interruption.
	// Known flags get as far as the missing filter.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, 0); errno == unix.EFAULT {
		return flags
	}
	return unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
}

// A Call is the kernel's struct seccomp_notif: a thread that waits for an answer.
type Call struct {
	id     uint64
	Thread uint32
	_      uint32
	Number uint32
	_      [3]uint32
	Args   [6]uint64
}

// Next waits for a call. It returns false once no process has the filter.
func (l Listener) Next() (*Call, bool) {
	for {
		poll := []unix.PollFd{{Fd: int32(l), Events: unix.POLLIN}}
		if _, err := unix.Poll(poll, -1); err == nil && poll[0].Revents&unix.POLLHUP != 0 {
			return nil, false
		}
		// It fails if the caller has been interrupted meanwhile.
		if call := new(Call); poll[0].Revents&unix.POLLIN != 0 && l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(call)) == nil {
			return call, true
		}
	}
}

// Waiting reports whether the thread still waits. If so, whatever was opened by
// its id was its own, and not that of a later thread with the same id.
func (l Listener) Waiting(call *Call) bool {
	return l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&call.id)) == nil
}

// A reply is the kernel's struct seccomp_notif_resp. Sending one fails only if
// the caller has gone.
type reply struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

// Answer ends the call with an errno, or with success for nil.
func (l Listener) Answer(call *Call, err error) {
	errno, ok := errors.AsType[unix.Errno](err)
	if err != nil && !ok {
		errno = unix.EPERM
	}
	_ = l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&reply{id: call.id, errno: -int32(errno)}))
}

// Continue lets the kernel make the call. The caller can change its memory first,
// so this must never rest on what a pointer argument points to.
func (l Listener) Continue(call *Call) {
	_ = l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&reply{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}))
}

// Give ends the call by returning a copy of fd, with the flag O_CLOEXEC or none.
func (l Listener) Give(call *Call, fd, flags int) {
	gift := struct {
		id                         uint64
		flags, source, _, newFlags uint32
	}{id: call.id, flags: unix.SECCOMP_ADDFD_FLAG_SEND, source: uint32(fd), newFlags: uint32(flags)}
	// Older kernels take an interrupted gift for an answer, so the call returns descriptor 0.
	restore := sigmask.BlockAll()
	defer restore()
	if err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&gift)); err != nil {
		l.Answer(call, err)
	}
}

func (l Listener) ioctl(request uintptr, arg unsafe.Pointer) error {
	for {
		switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), request, uintptr(arg)); errno {
		case 0:
			return nil
		case unix.EINTR:
		default:
			return errno
		}
	}
}
