//go:build unix

package budget

import (
	"time"

	"golang.org/x/sys/unix"
)

// threadClock returns the processor time that the calling thread has used.
func threadClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // it fails only for an unknown clock
	return time.Duration(now.Nano())
}
