//go:build linux

package fleet

import (
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

func TestACountKeepsWhatIsStillBeingWritten(t *testing.T) {
	dir, err := state.OpenAt(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	f, owner := &Fleet{Artifacts: artifact.InFolder(dir.Artifacts()), supervisor: &supervisor.Supervisor{State: dir}, stopping: t.Context()}, &tenant{name: "ann"}
	f.config.Store(&Config{Policies: Policies{"*": {Storage: 100}}})
	done, err := f.store(owner, 100)
	if err != nil {
		t.Fatal(err)
	}
	if owner.storage.counted = (time.Time{}); f.checkStorage(owner) == nil {
		t.Error("the room was given out twice")
	}
	done()
	if owner.storage.counted = (time.Time{}); f.checkStorage(owner) != nil {
		t.Error("what was never written still takes room")
	}
}
