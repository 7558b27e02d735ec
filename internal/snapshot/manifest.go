// Package snapshot keeps what sandboxes are restored from. docs/snapshots.md describes what is on disk.
package snapshot

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// Version is that of the format: the manifest, and the bundle of files. Fields may be added
// without raising it.
const Version = 1

// The kinds of refusal.
var (
	ErrDamaged = errors.New("the snapshot is damaged")
	// ErrBound is for a restore that the manifest rules out, and ErrStale for one that could
	// go ahead without the memory.
	ErrBound = errors.New("the snapshot cannot be restored")
	ErrStale = errors.New("the snapshot's memory cannot be restored")
)

// A Manifest binds a snapshot's files to all that they rest on. It never changes.
type Manifest struct {
	ID      string    `json:"id"`
	Tenant  string    `json:"tenant"`
	Created time.Time `json:"created"`
	// Sandbox and Receipt are the ids of what was saved.
	Sandbox string `json:"sandbox"`
	Receipt string `json:"receipt"`

	Tier contract.Tier `json:"tier"`
	Base Base          `json:"base"`
	// Trusted has the versions of hotcell, the kernel and the runtime.
	Trusted []receipt.Component `json:"trusted"`
	Policy  Policy              `json:"policy"`
	// Memory is set if it has the processes too.
	Memory *Memory `json:"memory,omitempty"`
	Parts  []Part  `json:"parts"`
	// Owner is the record of whoever keeps it, such as a server's of a paused sandbox.
	Owner json.RawMessage `json:"owner,omitempty"`
}

// A Base is what lies beneath the files that were saved.
type Base struct {
	Image string `json:"image"`
	// Digest is the image's. For the host's, it is of the machine and its system files.
	Digest string `json:"digest"`
	// Workspace is a folder of the host or a repository, and Commit the latter's.
	Workspace string `json:"workspace,omitempty"`
	Commit    string `json:"commit,omitempty"`
}

// A Policy is what the sandbox had. It grants nothing: a restore asks for all of it anew.
type Policy struct {
	User    contract.User   `json:"user,omitempty"`
	Limits  contract.Limits `json:"limits"`
	Network []contract.Rule `json:"network,omitempty"`
}

// Memory is what must be known of a snapshot's.
type Memory struct {
	// Runtime must be the same at a restore.
	Runtime string `json:"runtime"`
	// Agent is the SHA-256 of the binary of hotcell's that it has mapped, if it has.
	Agent string `json:"agent,omitempty"`
	// Session is the supervisor's record of the processes.
	Session json.RawMessage `json:"session"`
}

// A Part is one file of a snapshot.
type Part struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// Size returns the bytes that it takes.
func (m *Manifest) Size() (size int64) {
	for _, part := range m.Parts {
		size += part.Size
	}
	return size + 4096 + int64(len(m.Owner))
}

// An envelope is a manifest on disk.
type envelope struct {
	Version  int             `json:"version"`
	SHA256   string          `json:"sha256"`
	Manifest json.RawMessage `json:"manifest"`
}

func digest(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

func (m *Manifest) encode() ([]byte, error) {
	text, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	// What could not be read back must not pass for saved.
	if err := json.Unmarshal(text, new(Manifest)); err != nil {
		return nil, err
	}
	return json.Marshal(envelope{Version, digest(text), text})
}

func decode(text []byte) (*Manifest, error) {
	var e envelope
	m := new(Manifest)
	switch err := json.Unmarshal(text, &e); {
	case e.Version > Version:
		return nil, fmt.Errorf("%w: it has format %d, and this hotcell reads up to %d: upgrade hotcell", ErrBound, e.Version, Version)
	case err != nil || e.Version < 1 || digest(e.Manifest) != e.SHA256 || json.Unmarshal(e.Manifest, m) != nil:
		return nil, damaged("its manifest does not match its checksum")
	}
	for _, part := range m.Parts {
		if !isName(part.Name) {
			return nil, damaged("its manifest names a file outside it")
		}
	}
	if m.Memory != nil && m.Memory.Agent != "" && !isName(m.Memory.Agent) {
		return nil, damaged("its manifest names a file outside it")
	}
	return m, nil
}

func damaged(why string) error {
	return fmt.Errorf("%w: %s: restore it from a backup, or delete it", ErrDamaged, why)
}

// isName reports whether text is safe as one part of a path.
func isName(text string) bool {
	return text != "" && text[0] != '.' && len(text) <= 128 && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == ""
}
