//go:build unix

package vfs

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// readFlags do not wait, in case a file has become a FIFO.
const readFlags = os.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY

// settleTime is more than the coarsest clock of a filesystem. A file that changed within
// it may change again and keep its time.
const settleTime = 2 * time.Second

func stampOf(file *os.File) (Stamp, bool) {
	var stat unix.Stat_t
	if unix.Fstat(int(file.Fd()), &stat) != nil || time.Since(time.Unix(stat.Ctim.Unix())) < settleTime {
		return Stamp{}, false
	}
	return Stamp{uint64(stat.Dev), stat.Ino, stat.Size, stat.Ctim.Nano()}, true //nolint:unconvert // Dev is narrower on macOS.
}
