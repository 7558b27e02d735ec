//go:build linux

package disk

import (
	"path/filepath"
	"testing"
	"time"
)

func TestOneSpareIsMadeAtATime(t *testing.T) {
	// In a folder that is not there, no disk is made, and so no root is needed.
	missing := filepath.Join(t.TempDir(), "missing")
	first, second := Shape{missing, 1 << 20, 100}, Shape{missing, 2 << 20, 100}
	expired := make(chan struct{})
	making := &spare{Shape: first, made: make(chan struct{}), expiry: time.AfterFunc(time.Hour, func() { close(expired) })}
	next.spare = making
	if second.Expect(); next.spare != making {
		t.Fatal("a second spare was begun beside the first")
	}
	close(making.made)
	if second.Expect(); next.Shape != second {
		t.Fatal("a finished spare of another shape was kept")
	}
	<-expired
	if _, err := second.Take(); err == nil || next.spare != nil {
		t.Fatalf("a spare that could not be made gave %v, and left %v", err, next.spare)
	}
}
