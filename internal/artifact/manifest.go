package artifact

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"
)

// Version 2 adds the kinds [Result] and [File]. A manifest without them is written as version 1,
// which an older hotcell can read. It leaves the others alone.
const manifestVersion = 2

const jsonSuffix = ".json"

var (
	errDamaged = errors.New("the manifest is damaged")
	errNewer   = errors.New("a newer hotcell wrote the manifest; upgrade this one")
)

// A Kind says what an item is.
type Kind string

// The kinds.
const (
	Export Kind = "export"
	Patch  Kind = "patch"
	// Result is a plot or the like that a cell showed, and File one taken out of a running sandbox.
	Result Kind = "result"
	File   Kind = "file"
)

// An Item is one file that a run left.
type Item struct {
	Kind Kind `json:"kind"`
	// Path is an export's place in the workspace, or a file's in the sandbox, which chose it.
	Path   string `json:"path,omitempty"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// A Run is the manifest of what one run left.
type Run struct {
	Version int       `json:"version"`
	ID      string    `json:"id"`
	Expires time.Time `json:"expires"`
	Items   []Item    `json:"items"`
}

// Replaces reports whether two items of a run have the same name, so that only the later is kept.
func (i Item) Replaces(earlier Item) bool { return i.Kind == earlier.Kind && i.Path == earlier.Path }

// with returns the manifest to write for the run with more items.
func (r Run) with(more []Item) Run {
	type name struct {
		kind Kind
		path string
	}
	replaced := map[name]bool{}
	for _, item := range more {
		replaced[name{item.Kind, item.Path}] = true
	}
	r.Items = append(slices.DeleteFunc(slices.Clone(r.Items), func(item Item) bool { return replaced[name{item.Kind, item.Path}] }), more...)
	if r.Version = 1; slices.ContainsFunc(r.Items, func(item Item) bool { return item.Kind == Result || item.Kind == File }) {
		r.Version = manifestVersion
	}
	return r
}

// block is the least that a file takes of a disk.
const block = 4 << 10

// Footprint returns about how much of a disk the run's items take, however small each is.
func (r Run) Footprint() (size int64) {
	for _, item := range r.Items {
		size += max(item.Size+int64(len(item.Path)), block)
	}
	return size
}

type plainItem Item

// A storedItem has the path in base64 too, if JSON cannot hold it.
type storedItem struct {
	plainItem
	RawPath []byte `json:"raw_path,omitempty"`
}

// MarshalJSON keeps a path that is not UTF-8.
func (i Item) MarshalJSON() ([]byte, error) {
	stored := storedItem{plainItem: plainItem(i)}
	if !utf8.ValidString(i.Path) {
		stored.RawPath = []byte(i.Path)
	}
	return json.Marshal(stored)
}

// UnmarshalJSON reads what MarshalJSON writes.
func (i *Item) UnmarshalJSON(data []byte) error {
	var stored storedItem
	err := json.Unmarshal(data, &stored)
	if *i = Item(stored.plainItem); len(stored.RawPath) > 0 {
		i.Path = string(stored.RawPath)
	}
	return err
}

func (i Item) validate() error {
	if !slices.Contains([]Kind{Export, Patch, Result, File}, i.Kind) || i.Size < 0 || !IsDigest(i.SHA256) {
		return errors.New("its kind, size or SHA-256 is malformed")
	}
	return nil
}

func parseManifest(data []byte) (Run, error) {
	var run Run
	err := json.Unmarshal(data, &run)
	if run.Version > manifestVersion {
		return Run{}, errNewer
	}
	if err != nil {
		// A newer format may have failed before its version was read.
		var head struct{ Version int }
		if json.Unmarshal(data, &head) == nil && head.Version > manifestVersion {
			return Run{}, errNewer
		}
		return Run{}, fmt.Errorf("%w: %w", errDamaged, err)
	}
	if run.Version < 1 || !isName(run.ID) {
		return Run{}, errDamaged
	}
	for _, item := range run.Items {
		if err := item.validate(); err != nil {
			return Run{}, fmt.Errorf("%w: %w", errDamaged, err)
		}
	}
	return run, nil
}
