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
		o.receive(frame, len(frame))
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
		o.receive(o.message, 0)
	} else if l != nil {
		l.remark(fmt.Sprintf("a result was left out, since one may have %d MiB: write it to a file", MaxResult>>20))
	}
}

func (o *output) forget() {
	o.assembling.Add(-int64(len(o.message)))
	o.message, o.spoiled = nil, false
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
