//go:build linux

package gvisor

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A control speaks to gVisor's kernel as runsc's own commands do: one JSON object each way. To start
// runsc for each call would double the time for which a sandbox is stopped.
type control struct{ conn *net.UnixConn }

// maxAnswer bounds one, since a kernel that has been taken is as hostile as its workload.
const maxAnswer = 64 << 10

func (c *control) call(ctx context.Context, method string, argument any, files ...*os.File) error {
	// A call that is given up on spoils the connection, so the next one fails too.
	defer context.AfterFunc(ctx, func() { _ = c.conn.SetDeadline(time.Unix(1, 0)) })()
	request, err := json.Marshal(map[string]any{"method": "containerManager." + method, "arg": argument})
	var rights []byte
	if fds := make([]int, len(files)); len(files) > 0 {
		for i, file := range files {
			fds[i] = int(file.Fd())
		}
		rights = unix.UnixRights(fds...)
	}
	if err == nil {
		_, _, err = c.conn.WriteMsgUnix(request, rights, nil)
	}
	var answer struct {
		Success bool   `json:"success"`
		Err     string `json:"err"`
	}
	if err == nil {
		err = json.NewDecoder(io.LimitReader(c.conn, maxAnswer)).Decode(&answer)
	}
	// The rest is a trace of its stack.
	if said, _, _ := strings.Cut(answer.Err, "\n"); err == nil && strings.Contains(said, unix.ENOSPC.Error()) {
		err = unix.ENOSPC
	} else if err == nil && !answer.Success {
		err = fmt.Errorf("it said %.300q", said)
	}
	if err != nil {
		return fmt.Errorf("gVisor's %s: %w", method, err)
	}
	return nil
}

// close is safe on nil.
func (c *control) close() {
	if c != nil {
		_ = c.conn.Close() // nothing is left to send
	}
}
