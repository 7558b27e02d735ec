// Package pipe gives more room to a pipe that carries bulk.
package pipe

import "os"

// A pipe begins with room for half a frame of the guest's channel, so both of its ends would sleep
// in the middle of each. A wide one has room for two.
const wide = 256 << 10

// bulk is more than an ordinary command ever passes.
const bulk = 8 << 20

// A Widening is a file for one goroutine, which is widened once it has carried bulk if it is a pipe.
// Not sooner, since the kernel counts a user's pipes by their room, and past a limit makes new ones tiny.
type Widening struct {
	File    *os.File
	carried int
}

func (w *Widening) Read(p []byte) (int, error) {
	n, err := w.File.Read(p)
	w.carry(n)
	return n, err
}

func (w *Widening) Write(p []byte) (int, error) {
	w.carry(len(p))
	return w.File.Write(p)
}

func (w *Widening) carry(bytes int) {
	if w.carried >= bulk {
		return
	} else if w.carried += bytes; w.carried < bulk {
		return
	}
	if conn, err := w.File.SyscallConn(); err == nil {
		_ = conn.Control(widen) // fails only on a closed file
	}
}
