//go:build linux

package monitor

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"

	"golang.org/x/sys/unix"
)

// maxAnswer bounds one message from a monitor.
const maxAnswer = 16 << 10

// qmp speaks QEMU's control protocol, one command at a time.
type qmp struct {
	conn    *net.UnixConn
	answers *bufio.Scanner
	// These are set by events.
	resumed, migrated bool
}

type arguments map[string]any

func newQMP(conn *net.UnixConn) *qmp {
	q := &qmp{conn: conn, answers: bufio.NewScanner(conn)}
	q.answers.Buffer(nil, maxAnswer)
	return q
}

// call sends a command, with any descriptors, and waits for its result.
func (q *qmp) call(ctx context.Context, command string, args arguments, fds ...int) error {
	defer Bound(ctx, q.conn)()
	request, err := json.Marshal(struct {
		Execute   string    `json:"execute"`
		Arguments arguments `json:"arguments,omitempty"`
	}{command, args})
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	if err == nil {
		_, _, err = q.conn.WriteMsgUnix(request, rights, nil)
	}
	for answered := false; err == nil && !answered; {
		answered, err = q.read()
	}
	if err != nil {
		return fmt.Errorf("QEMU's %s: %w", command, err)
	}
	return nil
}

// await waits until an event has set done.
func (q *qmp) await(ctx context.Context, done *bool) error {
	defer Bound(ctx, q.conn)()
	for !*done {
		if _, err := q.read(); err != nil {
			return fmt.Errorf("QEMU's snapshot: %w", err)
		}
	}
	return nil
}

// read takes one message, and reports whether it was a command's result.
func (q *qmp) read() (answered bool, err error) {
	if !q.answers.Scan() {
		return false, cmp.Or(q.answers.Err(), io.EOF)
	}
	var message struct {
		Return json.RawMessage
		Error  *struct{ Desc string }
		Event  string
		Data   struct{ Status string }
	}
	switch err := json.Unmarshal(q.answers.Bytes(), &message); {
	case err != nil:
		return false, err
	case message.Error != nil:
		return false, fmt.Errorf("%.300s", message.Error.Desc)
	case message.Event == "MIGRATION" && message.Data.Status == "failed":
		return false, errors.New("it failed")
	}
	q.resumed = q.resumed || message.Event == "RESUME"
	q.migrated = q.migrated || message.Event == "MIGRATION" && message.Data.Status == "completed"
	return message.Return != nil, nil
}
