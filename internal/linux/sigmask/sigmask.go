//go:build linux

// Package sigmask keeps signals from a system call that must not meet one.
package sigmask

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// BlockAll ties the goroutine to its thread and blocks every signal there, until the
// same goroutine calls restore.
func BlockAll() (restore func()) {
	runtime.LockOSThread()
	var all, old unix.Sigset_t
	all.Val[0] = ^uint64(0)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &all, &old) // fails only on a bad address
	return func() {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil)
		runtime.UnlockOSThread()
	}
}
