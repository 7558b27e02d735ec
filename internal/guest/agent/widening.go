//go:build linux

package agent

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
)

// A pipe begins with room for half a frame, so both of its ends would sleep in the middle of each.
const narrowPipe, widePipe = 64 << 10, 2 * mux.MaxFrame

// A widening is a pipe that gets more room once it carries bulk. It gets none ahead of need, since
// the kernel counts a user's pipes by their room, and past a limit makes new ones tiny.
type widening struct {
	*os.File
	tried bool
}

func (w *widening) Read(p []byte) (int, error) {
	n, err := w.File.Read(p)
	w.carry(n)
	return n, err
}

func (w *widening) Write(p []byte) (int, error) {
	w.carry(len(p))
	return w.File.Write(p)
}

func (w *widening) carry(bytes int) {
	if w.tried || bytes < narrowPipe {
		return
	}
	w.tried = true
	// A terminal refuses, as does a user's limit. The process may have chosen more room itself.
	_ = control(w.File, func(fd int) error {
		room, err := unix.FcntlInt(uintptr(fd), unix.F_GETPIPE_SZ, 0)
		if err == nil && room < widePipe {
			_, err = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, widePipe)
		}
		return err
	})
}
