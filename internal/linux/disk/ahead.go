//go:build linux

package disk

import (
	"sync"
	"time"
)

// A blank disk that nobody has asked for is let go after spareLife.
const spareLife = 10 * time.Second

type shape struct {
	dir          string
	size, inodes int64
}

// A spare is a disk that is made ahead of its use.
type spare struct {
	shape
	// made is closed once disk is set, unless it could not be made.
	made   chan struct{}
	disk   *Disk
	expiry *time.Timer
}

var next struct {
	sync.Mutex
	*spare
}

// NewAhead is [New] for a caller who will soon want another of the same. That one is made
// meanwhile, while a launch leaves a processor idle.
func NewAhead(dir string, size, inodes int64) (*Disk, error) {
	fresh := &spare{shape: shape{dir, size, inodes}, made: make(chan struct{})}
	fresh.expiry = time.AfterFunc(spareLife, fresh.discard)
	next.Lock()
	last := next.spare
	next.spare = fresh
	next.Unlock()
	defer func() {
		go func() {
			defer close(fresh.made)
			fresh.disk, _ = New(dir, size, inodes) // whoever wants it tries again
		}()
	}()
	switch {
	case last == nil || !last.expiry.Stop():
	case last.shape != fresh.shape:
		go last.discard()
	default:
		if <-last.made; last.disk != nil {
			return last.disk, nil
		}
	}
	return New(dir, size, inodes)
}

func (s *spare) discard() {
	if <-s.made; s.disk != nil {
		s.disk.Close()
	}
}
