package interpreter

import (
	"encoding/json"
	"fmt"
	"io"
	"sync/atomic"
)

// An output is a kernel's stdout or stderr. It is read all the time, so that nothing in the
// background blocks on it. What comes while no cell listens is dropped.
type output struct {
	kernel *kernel
	fd     int
	// listener is set from a cell's start until its done comes on this output.
	listener atomic.Pointer[listener]

	// The rest is the reading goroutine's.
	framer framer
	text   decoder
	// message is the pieces so far, which count toward assembling. spoiled is set once some are lost.
	message    []byte
	spoiled    bool
	assembling *atomic.Int64
}

type listener struct {
	*run
	done func()
}

func (o *output) init(k *kernel, fd int, mark string, assembling *atomic.Int64) {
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
		o.receive(frame)
		return
	}
	l, piece := o.listener.Load(), frame[1:]
	if l == nil || len(o.message)+len(piece) > MaxResult || o.assembling.Load() > 2*MaxResult {
		o.forget()
		o.spoiled = true
	} else if !o.spoiled {
		o.message = append(o.message, piece...)
		o.assembling.Add(int64(len(piece)))
	}
	if l != nil {
		l.charge(len(piece))
	}
	if frame[0] == '+' {
		return
	}
	// A message counts until its caller has taken it.
	defer o.forget()
	if !o.spoiled {
		o.interpret(o.message)
	} else if l != nil {
		l.remark(fmt.Sprintf("a result was left out, since one may have %d MiB: write it to a file", MaxResult>>20))
	}
}

func (o *output) forget() {
	o.assembling.Add(-int64(len(o.message)))
	o.message, o.spoiled = nil, false
}

// receive takes a message that is one frame.
func (o *output) receive(frame []byte) {
	if l := o.listener.Load(); o.interpret(frame) && l != nil {
		l.charge(len(frame))
	}
}

// interpret acts on a message, and reports whether it was the cell's and not the protocol's.
func (o *output) interpret(text []byte) bool {
	var message struct {
		Type string `json:"type"`
		Result
		Error
	}
	err := json.Unmarshal(text, &message)
	switch l := o.listener.Load(); {
	case message.Type == "ready" && !o.kernel.ready.Swap(true):
		o.kernel.settle()
		return false
	case l == nil:
	case message.Type == "done":
		o.forget()
		o.detach()
		l.done()
		return false
	case err != nil:
		l.remark(fmt.Sprintf("a result was left out, since it is malformed: %.200v", err))
	case message.Type == "result":
		l.show(&message.Result)
	case message.Type == "error":
		l.raise(message.Error)
	}
	return true
}

func (o *output) detach() {
	if l, rest := o.listener.Swap(nil), o.text.rest(); l != nil && rest != "" {
		l.say(o.fd, rest)
	}
}
