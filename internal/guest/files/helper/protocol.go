// Package helper is the program that does one file operation inside a sandbox. It runs
// as a command of the acting user's, so it can do nothing that they could not. It reads
// a [Request] on stdin, and answers with replies on stdout.
//
// On Linux, any program that imports this package becomes it when it is executed under [Name].
package helper

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
)

// Name is the argv[0] that makes a program the helper.
const Name = "hotcell-files"

// An Op is what a request asks for.
type Op string

// The requests. Each is answered by one reply, with the entry, unless it says otherwise.
const (
	Stat    Op = "stat"
	MakeDir Op = "mkdir"
	Move    Op = "move"
	Remove  Op = "remove"
	// List is answered by a reply for each entry, and then by one with none.
	List Op = "list"
	// Read is answered by the entry and then the content, from Offset.
	Read Op = "read"
	// Write is followed by the content. Another may follow its reply.
	Write Op = "write"
	// Watch is answered by an empty reply, and then by one for each event.
	Watch Op = "watch"
)

// A Request has absolute paths.
type Request struct {
	Op       Op                `json:"op"`
	Path     []byte            `json:"path"`
	To       []byte            `json:"to,omitempty"`
	Depth    int               `json:"depth,omitempty"`
	Offset   int64             `json:"offset,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
	// Recursive and Entries are for a watch, whose events then have the entry.
	Recursive bool `json:"recursive,omitempty"`
	Entries   bool `json:"entries,omitempty"`
}

// A Reply with a Failure is the last.
type Reply struct {
	Failure *Failure `json:"failure,omitempty"`
	Entry   *Entry   `json:"entry,omitempty"`
	// Change happened to Name, which is relative to the watched folder.
	Change Change `json:"change,omitempty"`
	Name   string `json:"name,omitempty"`
}

// A Failure is an operation's own, in a sandbox that is sound.
type Failure struct {
	Kind Kind   `json:"kind"`
	Text string `json:"text"`
}

func (f *Failure) Error() string { return f.Text }

// A Kind sorts failures.
type Kind string

// The kinds. Any other is the empty one.
const (
	NotFound  Kind = "not-found"
	Exists    Kind = "exists"
	Invalid   Kind = "invalid"
	Forbidden Kind = "forbidden"
	NoSpace   Kind = "no-space"
)

// An Entry describes a file. For a link, Mode is that of what it leads to, if anything.
type Entry struct {
	Path  string      `json:"path"`
	Mode  fs.FileMode `json:"mode"`
	Size  int64       `json:"size"`
	Owner string      `json:"owner"`
	Group string      `json:"group"`
	// Modified is in microseconds since 1970.
	Modified int64             `json:"modified"`
	Target   string            `json:"target,omitempty"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// A Change is what happened to a watched file.
type Change string

// The changes. The new name of what is renamed is created.
const (
	Created Change = "create"
	Written Change = "write"
	Removed Change = "remove"
	Renamed Change = "rename"
	Altered Change = "chmod"
)

// Send writes content in pieces, each after its length, and then a length of zero. So
// content that was cut short is never taken for the whole.
func Send(to io.Writer, content io.Reader) (readErr, writeErr error) {
	const prefix = 4
	piece := make([]byte, 64<<10)
	for readErr == nil && writeErr == nil {
		var n int
		if n, readErr = content.Read(piece[prefix:]); n > 0 {
			binary.BigEndian.PutUint32(piece, uint32(n))
			_, writeErr = to.Write(piece[:prefix+n])
		}
	}
	if readErr == io.EOF && writeErr == nil { // a wrapped one is a failure
		_, writeErr = to.Write(make([]byte, prefix))
		return nil, writeErr
	}
	return readErr, writeErr
}

// Receive returns the content that [Send] writes.
func Receive(from io.Reader) io.Reader { return &pieces{from: from} }

type pieces struct {
	from  io.Reader
	left  uint32
	ended bool
}

func (r *pieces) Read(p []byte) (n int, err error) {
	if r.left == 0 && !r.ended {
		err = binary.Read(r.from, binary.BigEndian, &r.left)
		r.ended = err == nil && r.left == 0
	}
	if r.ended {
		return 0, io.EOF
	} else if err == nil {
		n, err = r.from.Read(p[:min(int64(len(p)), int64(r.left))])
		r.left -= uint32(n)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
