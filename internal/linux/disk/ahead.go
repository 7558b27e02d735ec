//go:build linux

package disk

import (
	"sync"
	"time"
)

// A blank disk that nobody has asked for is let go after spareLife.
const spareLife = 10 * time.Second

// A Shape is what [New] takes.
type Shape struct {
	Dir          string
	Size, Inodes int64
}

// A spare is a disk that is made ahead of its use.
type spare struct {
	Shape
	// made is closed once disk is set, unless it could not be made.
	made   chan struct{}
	disk   *Disk
	expiry *time.Timer
}

var next struct {
	sync.Mutex
	*spare
}

func (s *spare) isMade() bool {
	select {
	case <-s.made:
		return true
	default:
		return false
	}
}

// Expect has a disk made in the background for [Shape.Take], in place of any of another shape.
// It makes one at a time, however many sandboxes end at once.
func (s Shape) Expect() {
	next.Lock()
	defer next.Unlock()
	if last := next.spare; last != nil && (last.Shape == s || !last.isMade()) {
		return
	} else if last != nil && last.expiry.Stop() {
		last.expiry.Reset(0)
	}
	fresh := &spare{Shape: s, made: make(chan struct{})}
	next.spare, fresh.expiry = fresh, time.AfterFunc(spareLife, func() {
		next.Lock()
		if next.spare == fresh {
			next.spare = nil
		}
		next.Unlock()
		if <-fresh.made; fresh.disk != nil {
			fresh.disk.Close()
		}
	})
	go func() {
		defer close(fresh.made)
		fresh.disk, _ = New(s.Dir, s.Size, s.Inodes) // whoever wants it tries again
	}()
}

// Take returns the disk that was made ahead, if there is one of this shape, or else a new one.
func (s Shape) Take() (*Disk, error) {
	next.Lock()
	taken := next.spare
	if taken != nil && taken.Shape == s && taken.expiry.Stop() {
		next.spare = nil
	} else {
		taken = nil
	}
	next.Unlock()
	if taken != nil {
		if <-taken.made; taken.disk != nil {
			return taken.disk, nil
		}
	}
	return New(s.Dir, s.Size, s.Inodes)
}
