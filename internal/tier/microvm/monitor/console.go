//go:build linux

package monitor

import (
	"io"
	"strings"
	"time"
)

// A console keeps the end of what a monitor prints, which includes its guest's serial port.
type console struct {
	from io.ReadCloser
	// tail may be read once ended is closed.
	tail  []byte
	ended chan struct{}
}

// A guest that prints more than freeBytes is read at consoleTail each floodRest.
const (
	consoleTail, consoleLines = 4 << 10, 30
	freeBytes, floodRest      = 256 << 10, 10 * time.Millisecond
)

func readConsole(from io.ReadCloser) *console {
	c := &console{from: from, ended: make(chan struct{})}
	go func() {
		defer close(c.ended)
		buffer := make([]byte, consoleTail)
		for total := 0; ; {
			n, err := from.Read(buffer)
			if c.tail = append(c.tail, buffer[:n]...); len(c.tail) > 2*consoleTail {
				c.tail = append(c.tail[:0], c.tail[len(c.tail)-consoleTail:]...)
			}
			if total += n; err != nil {
				return
			} else if total > freeBytes {
				time.Sleep(floodRest)
			}
		}
	}()
	return c
}

// close lets the last words of a monitor that is dead come in. It is safe to repeat, and on nil.
func (c *console) close() {
	if c == nil {
		return
	}
	select {
	case <-c.ended:
	case <-time.After(time.Second):
	}
	_ = c.from.Close() // it was only read
	<-c.ended
}

func (c *console) lines() (lines []string) {
	if c == nil {
		return nil
	}
	for line := range strings.Lines(string(c.tail)) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines[max(len(lines)-consoleLines, 0):]
}
