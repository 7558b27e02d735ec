//go:build linux

package container

import (
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
)

// ids maps the sandbox's users and groups to the host's. Root inside is never
// root outside.
type ids struct {
	// scheme is literal for a sandbox of root's, which has a lease. It is flat for
	// one that has only the caller's id. Any other has the caller's subordinate ids.
	scheme owners.Scheme
	lease  *owners.Lease
	// account runs the command.
	account *image.Account
	// parent is set if other sandboxes are built beneath this one, and beneath if it is such a one.
	parent  bool
	beneath *nest
	// jail is set for one. If it has one id, that is root, as its runtime needs.
	jail bool
}

// chooseIDs finds ids for a sandbox. An image's layers have settled them already.
func chooseIDs(layout *image.Layout) (m *ids, err error) {
	m = &ids{account: &layout.Account}
	if layout.Layers != nil {
		m.scheme = layout.Layers.Owners
	} else {
		m.scheme = owners.OfCaller(m.account.UID, m.account.GID)
	}
	m.lease, err = owners.LeaseIDs()
	return m, err
}

func (m *ids) single() bool { return m.scheme.Kind == owners.Flat }

// agent returns the agent's user and group inside.
func (m *ids) agent() (uid, gid int) {
	switch {
	case m.single():
		return m.account.UID, m.account.GID
	case m.account.UID == image.AgentID: // as in the images of several databases
		return image.AgentID - 1, image.AgentID - 1
	default:
		return image.AgentID, image.AgentID
	}
}

// write gives a new user namespace its maps.
func (m *ids) write(pid int) error {
	if m.beneath != nil {
		return m.beneath.writeMaps(pid, m)
	}
	switch m.scheme.Kind {
	case owners.Literal:
		all := owners.Map{{Inside: 0, Outside: m.lease.First, Count: owners.Count}}
		if m.parent {
			all = withPool(all[0])
		}
		return owners.WriteMaps(pid, all, all)
	case owners.Subordinate:
		return m.scheme.WriteWithHelpers(pid)
	}
	uid, gid := m.account.UID, m.account.GID
	if m.jail {
		uid, gid = 0, 0
	}
	return owners.WriteOwnID(pid, uid, gid)
}

func oneID(inside, outside int) owners.Map {
	return owners.Map{{Inside: inside, Outside: outside, Count: 1}}
}
