package wasi

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/vfs"
)

const (
	clockReal = iota
	clockMonotonic
	clockProcess
	clockThread
)

// resolution is that of every clock. A finer one would make it easier to time the host's caches.
const resolution = time.Microsecond

func (s *System) now(clock uint32) (time.Duration, error) {
	switch clock {
	case clockReal:
		return time.Duration(time.Now().UnixNano()), nil
	case clockMonotonic:
		return time.Since(s.began) + time.Second, nil // Go's runtime takes zero for a broken clock
	case clockProcess, clockThread:
		return s.scheduler.CPUTime(), nil
	default:
		return 0, vfs.EINVAL
	}
}

func (s *System) clockTime(a args) error {
	now, err := s.now(a.u32(0))
	if err != nil {
		return err
	}
	return s.memory.put64(a.u32(2), uint64(now.Truncate(resolution)))
}

func (s *System) clockResolution(a args) error {
	if a.u32(0) > clockThread {
		return vfs.EINVAL
	}
	return s.memory.put64(a.u32(1), uint64(resolution))
}

const (
	maxSubscriptions            = 4096
	subscriptionSize, eventSize = 48, 32
	// pollPeriod is how long a poll waits on one stream before it looks at all else.
	pollPeriod = 20 * time.Millisecond
	forever    = time.Duration(math.MaxInt64)
)

// The kinds of subscription.
const (
	awaitClock = iota
	awaitRead
	awaitWrite
)

// A subscription has happened once it is due, or its poller is ready.
type subscription struct {
	tag   uint64
	kind  byte
	errno vfs.Errno
	// due is counted from the start of the poll.
	due    time.Duration
	poller Poller
}

func (s *System) subscribe(raw []byte) subscription {
	sub := subscription{tag: le.Uint64(raw), kind: raw[8]}
	var err error
	switch id := le.Uint32(raw[16:]); sub.kind {
	case awaitClock:
		var now time.Duration
		if now, err = s.now(id); err != nil || id > clockMonotonic {
			err = vfs.EINVAL
		} else if sub.due = time.Duration(min(le.Uint64(raw[24:]), math.MaxInt64)); raw[40]&1 != 0 {
			sub.due -= now // the time is absolute
		}
	case awaitRead, awaitWrite:
		var d *descriptor
		if d, err = s.descriptor(id); err == nil && sub.kind == awaitRead {
			if sub.poller, _ = d.Reader.(Poller); sub.poller != nil {
				sub.due = forever
			}
		}
	default:
		err = vfs.EINVAL
	}
	sub.errno, _ = errors.AsType[vfs.Errno](err)
	return sub
}

func (s *System) poll(a args) error {
	count := a.u32(2)
	if count == 0 || count > maxSubscriptions {
		return vfs.EINVAL
	}
	in, err := s.memory.at(a.u32(0), count, subscriptionSize)
	if err != nil {
		return err
	}
	out, err := s.memory.at(a.u32(1), count, eventSize)
	if err != nil {
		return err
	}
	// Read first, since the two lists may overlap.
	subs := make([]subscription, 0, count)
	for raw := range slices.Chunk(in, subscriptionSize) {
		subs = append(subs, s.subscribe(raw))
	}
	// Counted from after the clocks were read, so that no wait is short.
	for began := time.Now(); ; {
		events, wait, elapsed := out[:0], forever, time.Since(began)
		var poller Poller
		for _, sub := range subs {
			if sub.due <= elapsed || sub.poller != nil && sub.poller.Ready(0) {
				events = le.AppendUint64(le.AppendUint64(events, sub.tag), uint64(sub.errno)|uint64(sub.kind)<<16)
				events = append(events, make([]byte, eventSize-16)...)
			} else if wait = min(wait, sub.due-elapsed); sub.poller != nil {
				poller = sub.poller
			}
		}
		if len(events) > 0 {
			return s.memory.put32(a.u32(3), uint32(len(events)/eventSize))
		}
		s.sleep(wait, poller)
	}
}

// sleep waits for up to a time, or for a poller.
func (s *System) sleep(wait time.Duration, poller Poller) {
	s.scheduler.Idle(func() {
		if poller != nil {
			poller.Ready(min(wait, pollPeriod))
			wait = 0
		}
		select {
		case <-time.After(wait):
		case <-s.scheduler.Done():
		}
	})
}
