package supervisor

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// A process runs no faster than its listeners read. But where it has several, one
// that takes nothing for lagPatience is dropped, so that it holds up no other.
const (
	mostListeners = 16
	queuedEvents  = 4
	lagPatience   = 2 * time.Second
)

// ErrLagged ends a listener that fell behind another.
var ErrLagged = errors.New("this listener stopped reading while another was waiting: connect again")

var errTooMuch = errors.New("more output than the limit")

// An Event is output from descriptor Fd, or else the End. Data is shared, and must
// not be changed.
type Event struct {
	Fd   int
	Data []byte
	End  *End
}

// An audience is those who follow one process.
type audience struct {
	// publishing is held to send on a listener's channel, or to close it.
	publishing sync.Mutex
	// room is how much more output may be passed on. It is negative for no limit.
	room int64
	sums tallies

	mu        sync.Mutex
	listeners []*Listener
	// finished is set once nothing more comes, with end unless the sandbox has gone.
	finished bool
	end      *End
}

// A Listener receives a process's events.
type Listener struct {
	events chan Event
	err    error
	left   chan struct{}
	leave  func()
}

// Events is closed after the End, or early. [Listener.Err] then says why.
func (l *Listener) Events() <-chan Event { return l.events }

// Err returns why the events stopped before the End.
func (l *Listener) Err() error { return l.err }

// Close stops listening. The process lives on.
func (l *Listener) Close() { l.leave() }

// Listen follows the process from now on. Nothing is replayed but its end.
func (a *audience) Listen() (*Listener, error) {
	l := &Listener{events: make(chan Event, queuedEvents), left: make(chan struct{})}
	l.leave = sync.OnceFunc(func() {
		close(l.left)
		a.remove(l)
	})
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.finished && a.end == nil:
		return nil, ErrGone
	case a.finished:
		l.events <- Event{End: a.end}
		close(l.events)
	case len(a.listeners) >= mostListeners:
		return nil, fmt.Errorf("%w: a process may have %d listeners: disconnect one first", ErrBusy, mostListeners)
	default:
		a.listeners = append(a.listeners, l)
	}
	return l, nil
}

func (a *audience) remove(l *Listener) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.listeners = slices.DeleteFunc(a.listeners, func(other *Listener) bool { return other == l })
}

func (a *audience) present() []*Listener {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.listeners)
}

// publish passes output on. What nobody listens to is hashed and dropped, and not counted.
func (a *audience) publish(fd int, data []byte) (err error) {
	a.publishing.Lock()
	defer a.publishing.Unlock()
	listeners := a.present()
	if a.room >= 0 && len(listeners) > 0 {
		if int64(len(data)) > a.room {
			data, err = data[:a.room], errTooMuch
		}
		a.room -= int64(len(data))
	}
	if _, _ = a.sums[fd].Write(data); len(data) > 0 && len(listeners) > 0 {
		event := Event{Fd: fd, Data: bytes.Clone(data)}
		for _, l := range listeners {
			a.send(l, event)
		}
	}
	return err
}

// send reports whether the listener took the event. If not, it is out of the audience.
func (a *audience) send(l *Listener, event Event) bool {
	for {
		select {
		case l.events <- event:
			return true
		case <-l.left:
			return false
		case <-time.After(lagPatience):
			if len(a.present()) > 1 {
				a.remove(l)
				l.err = ErrLagged
				close(l.events)
				return false
			}
		}
	}
}

// finish sends the end, which is nil if the sandbox has gone.
func (a *audience) finish(end *End) {
	a.publishing.Lock()
	defer a.publishing.Unlock()
	a.mu.Lock()
	a.finished, a.end = true, end
	a.mu.Unlock()
	for _, l := range a.present() {
		if end == nil {
			l.err = ErrGone
		}
		if end == nil || a.send(l, Event{End: end}) {
			close(l.events)
			a.remove(l)
		}
	}
}
