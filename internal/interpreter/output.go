package interpreter

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"sync/atomic"
	"unicode/utf8"
)

// An output is a kernel's stdout or stderr. It is read all the time, so that nothing in the
// background blocks on it. What comes while no cell listens is dropped.
type output struct {
	kernel *kernel
	fd     int
	// listener is set from a cell's start until its done comes on this output.
	listener atomic.Pointer[listener]
	// holding is set while message has pieces.
	holding atomic.Bool

	// The rest is the reading goroutine's.
	framer framer
	text   decoder
	// message is the pieces so far, which count toward assembling. spoiled is why some are lost.
	message    []byte
	spoiled    string
	assembling *budget
}

// A budget counts the bytes of the messages that are coming in pieces, in one sandbox and in all
// of its tenant's. The host holds those, and no limit of the sandbox's sees them.
type budget struct {
	own     atomic.Int64
	tenants *atomic.Int64
}

func (b *budget) add(bytes int) {
	b.own.Add(int64(bytes))
	b.tenants.Add(int64(bytes))
}

// refusal says why a message may not grow to a size, if it may not.
func (b *budget) refusal(size int) string {
	const small = 1 << 20 // so that one sandbox cannot keep all plots from the others
	switch {
	case size > MaxResult:
		return fmt.Sprintf("one may have %d MiB", MaxResult>>20)
	case b.own.Load() > 2*MaxResult, size > small && b.tenants.Load() > 8*MaxResult:
		return "too many large ones are on their way"
	}
	return ""
}

type listener struct {
	*run
	done func()
}

func (o *output) init(k *kernel, fd int, mark string, assembling *budget) {
	o.kernel, o.fd, o.assembling = k, fd, assembling
	o.framer = framer{mark: []byte("\x1e" + mark), output: o.print, frame: o.frame}
}

func (o *output) copy(from io.WriterTo) {
	_, _ = from.WriteTo(o) // an error is the end too
	o.framer.flush()
	o.forget()
	o.detach()
}

func (o *output) Write(p []byte) (int, error) {
	o.framer.write(p)
	return len(p), nil
}

func (o *output) print(data []byte) {
	if !o.kernel.ready.Load() {
		o.kernel.overhear(data)
	}
	if l := o.listener.Load(); l != nil {
		l.print(o.fd, data, &o.text)
	}
}

func (o *output) frame(frame []byte) {
	if len(frame) == 0 || frame[0] != '+' && frame[0] != '=' {
		o.receive(frame, len(frame))
		return
	}
	l, piece := o.listener.Load(), frame[1:]
	why := "it began before the cell"
	if l != nil {
		l.charge(len(piece))
		why = o.assembling.refusal(len(o.message) + len(piece))
	}
	if why = cmp.Or(o.spoiled, why); why != "" {
		o.forget()
		o.spoiled = why
	} else {
		o.message = append(o.message, piece...)
		o.assembling.add(len(piece))
		o.holding.Store(true)
	}
	if frame[0] == '+' {
		return
	}
	// A message counts until its caller has taken it.
	defer o.forget()
	if !utf8.Valid(o.message) {
		why = "it is not UTF-8" // and would triple in size
	}
	if why == "" {
		o.receive(o.message, 0)
	} else if l != nil {
		l.remark("a result was left out, since " + why + ": write it to a file")
	}
}

func (o *output) forget() {
	o.assembling.add(-len(o.message))
	o.holding.Store(false)
	o.message, o.spoiled = nil, ""
}

// receive acts on a message, of which unpaid bytes are yet to count as the cell's output.
func (o *output) receive(text []byte, unpaid int) {
	var message struct {
		Type string `json:"type"`
		Result
		Error
	}
	err, l := json.Unmarshal(text, &message), o.listener.Load()
	switch {
	case message.Type == "ready" && !o.kernel.ready.Swap(true):
		o.kernel.settle()
	case l == nil:
	case message.Type == "done":
		o.forget()
		o.detach()
		l.done()
	default:
		switch l.charge(unpaid); {
		case err != nil:
			l.remark(fmt.Sprintf("a result was left out, since it is malformed: %.200v", err))
		case message.Type == "result":
			l.show(&message.Result)
		case message.Type == "error":
			l.raise(message.Error)
		}
	}
}

func (o *output) detach() {
	if l, rest := o.listener.Swap(nil), o.text.rest(); l != nil && rest != "" {
		l.say(o.fd, rest)
	}
}
