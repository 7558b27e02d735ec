package pipe

import "golang.org/x/sys/unix"

func widen(fd uintptr) {
	// Whoever has the other end may have chosen more.
	if room, err := unix.FcntlInt(fd, unix.F_GETPIPE_SZ, 0); err == nil && room < wide {
		_, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, wide) // a refusal costs only time
	}
}
