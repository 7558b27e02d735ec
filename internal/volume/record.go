//go:build linux

package volume

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/durable"
)

// What is in a volume's folder. A sandbox is lent only the data.
const recordName, dataName, incomingName = "volume.json", "data", "incoming"

const version = 1

type record struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Name    string `json:"name"`
	Token   string `json:"token"`
	// Size is about what it holds, so that a start need not count every volume.
	Size    int64     `json:"size"`
	Created time.Time `json:"created"`
}

func (r record) save(dir string) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return durable.Replace(filepath.Join(dir, recordName), append(text, '\n'))
}

func parseRecord(text []byte, id string) (r record, _ error) {
	err := json.Unmarshal(text, &r)
	if r.Version > version {
		return r, fmt.Errorf("its record has version %d, and this hotcell reads %d: upgrade hotcell", r.Version, version)
	} else if err != nil || r.Version != version || r.ID != id || r.Token == "" || r.Size < 0 || checkName(r.Name) != nil {
		return r, errors.New("its record is damaged: repair " + recordName + ", or remove its folder")
	}
	return r, nil
}

func newID() string { return "vol_" + strings.ToLower(rand.Text()) }

const maxName = 128

func checkName(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	if name == "" || len(name) > maxName || strings.Trim(name, allowed) != "" {
		return fail(Invalid, "%.200q cannot name a volume: use 1 to %d letters, digits, _ and -", name, maxName)
	}
	return nil
}
