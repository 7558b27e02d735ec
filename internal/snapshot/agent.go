package snapshot

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/durable"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
)

// gVisor saves no page of a file that is mapped, and the agent is hotcell's own binary. So that a
// snapshot outlasts an upgrade, the store keeps one copy of each binary that any has mapped.

// OwnAgent stands for the running binary, in a manifest that has not been committed.
const OwnAgent = "own"

const self = "/proc/self/exe"

func (s *Store) agents() string { return filepath.Join(s.dir, "agents") }

// Replacement describes the file that has taken the running binary's path, and so is the agent of
// new sandboxes. It returns "" if there is none.
func Replacement() string {
	path, _ := os.Executable() // without it no sandbox starts
	there, err := os.Stat(path)
	if running, unseen := os.Stat(self); err != nil || unseen != nil || os.SameFile(there, running) {
		return ""
	}
	return ", a hotcell that was installed at " + there.ModTime().UTC().Format(time.RFC3339Nano)
}

// keepAgent returns the digest of the running binary, once the store has that.
func (s *Store) keepAgent() (string, error) {
	s.keepingAgent.Lock()
	defer s.keepingAgent.Unlock()
	own, err := s.sum(self)
	kept := filepath.Join(s.agents(), own.SHA256)
	if err != nil || hostfs.Exists(kept) {
		return own.SHA256, err
	} else if err := os.MkdirAll(s.agents(), 0o700); err != nil {
		return "", err
	}
	from, err := os.Open(self)
	if err != nil {
		return "", err
	}
	defer from.Close()
	to, err := os.CreateTemp(s.agents(), ".")
	if err != nil {
		return "", err
	}
	defer os.Remove(to.Name())
	_, err = io.Copy(to, from)
	if err = errors.Join(err, to.Chmod(0o555), to.Sync(), to.Close()); err != nil {
		return "", err
	}
	return own.SHA256, cmp.Or(os.Rename(to.Name(), kept), durable.Sync(s.agents()))
}

// Agent returns the path of the binary that its memory has mapped, or "" for the running one.
func (n *Snapshot) Agent() (string, error) {
	want := n.Memory.Agent
	if want == "" || want == OwnAgent {
		return "", nil
	} else if own, err := n.store.sum(self); err == nil && own.SHA256 == want && Replacement() == "" {
		return "", nil
	}
	path := filepath.Join(n.store.agents(), want)
	if found, err := n.store.sum(path); err != nil || found.SHA256 != want {
		return "", errors.Join(ErrStale, errors.New("the store's copy of the hotcell that saved it is missing or damaged"))
	}
	return path, nil
}

// PruneAgents removes the binaries that none of the snapshots needs. No sandbox may be running.
func (s *Store) PruneAgents(all []*Snapshot) error {
	needed := map[string]bool{}
	unknown := false
	for _, n := range all {
		// One that cannot be read may be a newer hotcell's, and need any.
		if unknown = unknown || n.Err != nil; n.Memory != nil {
			needed[n.Memory.Agent] = true
		}
	}
	names, err := namesIn(s.agents())
	for _, name := range names {
		if path := filepath.Join(s.agents(), name); needed[name] || unknown {
			err = errors.Join(err, os.Chmod(path, 0o555)) // a backup keeps no mode
		} else {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}
