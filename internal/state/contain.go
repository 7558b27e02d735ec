package state

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/durable"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// An Incident is a suspected escape. While the directory has one, nothing starts, each
// hotcell holds its sandboxes frozen, and nothing is swept or expires.
type Incident struct {
	Version int       `json:"version"`
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Reason  string    `json:"reason,omitempty"`
}

// ErrContained refuses work during an incident.
var ErrContained = errors.New("the host is contained after a suspected escape: its operator can end that with `hotcell contain --lift`")

func (d *Dir) marker() string { return filepath.Join(d.home, "contained") }

// Contained reports whether there is an incident.
func (d *Dir) Contained() bool { return hostfs.Exists(d.marker()) }

// Incident returns the present one. One whose record is damaged holds all the same.
func (d *Dir) Incident() (i Incident, there bool) {
	text, _ := os.ReadFile(d.marker()) // see above
	if json.Unmarshal(text, &i) != nil || !receipt.IsID(i.ID) {
		i = Incident{ID: "unknown"}
	}
	return i, d.Contained()
}

// Contain begins an incident unless there is one, and returns it.
func (d *Dir) Contain(reason string) (Incident, error) {
	text, _ := json.Marshal(Incident{1, receipt.NewID(), time.Now().UTC(), reason}) // it always encodes
	// A workload may have filled the disk, where an empty file may still be made.
	if err := durable.Create(d.marker(), text); err != nil && !errors.Is(err, fs.ErrExist) && os.WriteFile(d.marker(), nil, 0o600) != nil {
		return Incident{}, unusable(err)
	}
	i, _ := d.Incident()
	return i, nil
}

// Lift ends the incident.
func (d *Dir) Lift() error { return os.Remove(d.marker()) }

// Evidence returns the folder for what is kept of an incident.
func (d *Dir) Evidence(i Incident) string { return filepath.Join(d.home, "evidence", i.ID) }

// Live returns the ids of the runs whose hotcell is alive.
func (d *Dir) Live() (ids []string, err error) {
	entries, err := os.ReadDir(d.runs)
	for _, entry := range entries {
		if claim, err := d.lock(filepath.Join(d.runs, entry.Name()), 0, hostfs.Shared|hostfs.NoWait); err == nil {
			_ = claim.Abandon() // it only closes the record
		} else if errors.Is(err, hostfs.ErrLocked) {
			ids = append(ids, entry.Name())
		}
	}
	return ids, err
}
