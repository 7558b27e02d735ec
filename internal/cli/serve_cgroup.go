//go:build linux

package cli

import (
	"os"

	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/state"
)

// An enclosure is the cgroup of a server and its tenants, on a host where it needs one.
type enclosure struct{ remove func() error }

func (e *enclosure) enter(dir *state.Dir) (err error) {
	id := receipt.NewID()
	path := ownCgroup().Enclosure(id)
	if path == "" {
		return nil
	} else if e.remove, err = dir.ClaimEnclosure(id, path); err != nil {
		return err
	}
	return ownCgroup().Enclose(path)
}

func (e *enclosure) leave() {
	if e.remove == nil {
		return
	} else if err := e.remove(); err != nil {
		say(os.Stderr, "cannot clean up: "+err.Error())
	}
}
