//go:build linux

package state

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// claimEnclosure makes a folder that stands for a server's cgroup, and returns the claim on its record.
func claimEnclosure(t *testing.T, d *Dir, name string, version int) (string, *Claim) {
	dir := filepath.Join(t.TempDir(), name)
	check(t, os.Mkdir(dir, 0o700))
	check(t, makePrivate(d.enclosures()))
	claim, err := d.claim(filepath.Join(d.enclosures(), runID), record{Version: version, Residue: []tier.Residue{{Kind: tier.Cgroup, Path: dir}}})
	check(t, err)
	return dir, claim
}

func TestAnEnclosureIsSweptOnceItsServerAndItsGroupsAreGone(t *testing.T) {
	d := open(t)
	dir, claim := claimEnclosure(t, d, "hotcell-server-"+runID, recordVersion)
	expect := func(when string, there bool) {
		t.Helper()
		if check(t, d.Sweep()); exists(dir) != there || exists(claim.file.Name()) != there {
			t.Fatalf("%s, whether the cgroup and its record are there: %v and %v", when, exists(dir), exists(claim.file.Name()))
		}
	}
	expect("while the server lives", true)

	group := filepath.Join(dir, "group")
	check(t, os.Mkdir(group, 0o700))
	check(t, claim.file.Close())
	expect("while it holds a group", true)

	check(t, os.Remove(group))
	expect("when it is empty", false)
}

func TestAnEnclosureThatIsNotOursStays(t *testing.T) {
	for name, version := range map[string]int{"precious": recordVersion, "hotcell-server-" + runID: recordVersion + 1} {
		d := open(t)
		dir, claim := claimEnclosure(t, d, name, version)
		check(t, claim.file.Close())
		if check(t, d.Sweep()); !exists(dir) || !exists(claim.file.Name()) {
			t.Errorf("%s, in a record of version %d, was swept", name, version)
		}
	}
}
