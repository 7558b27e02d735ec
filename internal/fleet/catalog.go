package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/durable"
	"github.com/hotcell-sandbox/hotcell/internal/snapshot"
)

// mostKept bounds a tenant's snapshots, builds and paused sandboxes together.
const mostKept = 10_000

// A lineage is what a sandbox rests on. It grants nothing, and is judged again at each start.
type lineage struct {
	// Template is the operator's, or an image that is offered.
	Template string `json:"template"`
	// The rest is set for one that a tenant has built upon that. Built is an image in the tenant's own store.
	Built  string        `json:"built,omitempty"`
	CPUs   contract.CPUs `json:"cpus,omitempty"`
	Memory contract.Size `json:"memory,omitempty"`
	Start  string        `json:"start,omitempty"`
	Ready  string        `json:"ready,omitempty"`
}

// A record is the fleet's part of a manifest. It is stored, so fields are only added.
type record struct {
	Kind    KeptKind `json:"kind"`
	Lineage lineage  `json:"lineage"`
	// Env is that of the sandbox's caller.
	Env map[string]string `json:"env,omitempty"`
	// Family is that of the sandbox, and so of its copies.
	Family string `json:"family,omitempty"`
	// Named is set if it is kept only for as long as it has a tag.
	Named  bool    `json:"named,omitempty"`
	Paused *paused `json:"paused,omitempty"`
}

// A KeptKind says why a snapshot was taken.
type KeptKind string

// The kinds. One whose manifest cannot be read has none.
const (
	OfSnapshot KeptKind = "snapshot"
	OfPause    KeptKind = "pause"
	OfBuild    KeptKind = "build"
)

// A kept snapshot is one in a tenant's catalog.
type kept struct {
	*snapshot.Snapshot
	record
	// users counts the restores that are reading it. One that is dropped goes with the last of them.
	users   int
	dropped bool
	sharedKept
}

func readKept(n *snapshot.Snapshot) *kept {
	k := &kept{Snapshot: n}
	if n.Err == nil {
		n.Err = json.Unmarshal(n.Owner, &k.record)
	}
	return k
}

// A Tag points a template's name at a snapshot.
type Tag struct {
	Snapshot string `json:"snapshot"`
	// Build is the id by which its caller knows it.
	Build   string    `json:"build"`
	Created time.Time `json:"created"`
}

// names holds tags by the template's name and then by their own.
type names map[string]map[string]Tag

type namesFile struct {
	Version int   `json:"version"`
	Names   names `json:"names"`
}

// A catalog is all of a tenant's snapshots, and their names.
type catalog struct {
	sync.Mutex
	// file holds the names. unreadable is why it could not be read, if it could not.
	file       string
	unreadable error
	kept       map[string]*kept
	names      names
	sharedCatalog
}

func (c *catalog) init(folder string) {
	c.file, c.kept, c.names = filepath.Join(folder, "templates.json"), map[string]*kept{}, names{}
	c.inHand = map[string]*kept{}
}

func (all names) encode() ([]byte, error) { return json.Marshal(namesFile{1, all}) }

func (c *catalog) readNames(text []byte) {
	var stored namesFile
	if json.Unmarshal(text, &stored) == nil && stored.Version == 1 && stored.Names != nil {
		c.names, c.unreadable = stored.Names, nil
	} else {
		c.unreadable = refuse(Unenforceable, "the tenant's list of templates is damaged, or is a newer hotcell's: its operator can restore it from a backup")
	}
}

// load returns what is left over, and is to be removed.
func (c *catalog) load(all []*snapshot.Snapshot) (orphans []*kept) {
	if text, err := os.ReadFile(c.file); !errors.Is(err, fs.ErrNotExist) {
		c.readNames(text)
	}
	tagged := c.names.bySnapshot()
	for _, n := range all {
		if k := readKept(n); k.Named && tagged[k.ID] == nil && c.unreadable == nil {
			orphans = append(orphans, k)
		} else {
			c.kept[k.ID] = k
		}
	}
	return orphans
}

// bySnapshot returns each one's NAME:TAGs, in order.
func (all names) bySnapshot() map[string][]string {
	found := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		for _, tag := range slices.Sorted(maps.Keys(all[name])) {
			id := all[name][tag].Snapshot
			found[id] = append(found[id], name+":"+tag)
		}
	}
	return found
}

const defaultTag = "default"

// splitName reads [TENANT/]NAME[:TAG].
func splitName(tenant, text string) (name, tag string) {
	name, tag, _ = strings.Cut(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), tenant+"/"), ":")
	return name, tag
}

// find returns nil for what is not the tenant's own. The lock is held.
func (c *catalog) find(tenant, text string) *kept {
	name, tag := splitName(tenant, text)
	if tag == "" {
		tag = defaultTag
	}
	if found, ok := c.names[name][tag]; ok {
		return c.kept[found.Snapshot]
	} else if k := c.kept[name]; k != nil && k.Kind != OfPause && tag == defaultTag {
		return k
	}
	return nil
}

// rename changes the names, on disk first. It returns the snapshots that have lost their last.
func (c *catalog) rename(change func(names) error) ([]*kept, error) {
	c.Lock()
	defer c.Unlock()
	next, orphans, err := c.renamed(change)
	if err != nil {
		return nil, err
	}
	text, err := next.encode()
	if err == nil {
		err = durable.Replace(c.file, text)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot store the templates' names: %w", err)
	}
	c.names = next
	return orphans, nil
}

// renamed returns what a change would make of the names. The lock is held.
func (c *catalog) renamed(change func(names) error) (next names, orphans []*kept, _ error) {
	if c.unreadable != nil {
		return nil, nil, c.unreadable
	}
	next = names{}
	for name, tags := range c.names {
		next[name] = maps.Clone(tags)
	}
	if err := change(next); err != nil {
		return nil, nil, err
	}
	maps.DeleteFunc(next, func(_ string, tags map[string]Tag) bool { return len(tags) == 0 })
	tagged, count := next.bySnapshot(), 0
	for _, tags := range next {
		count += len(tags)
	}
	if count > mostKept {
		return nil, nil, refuse(NotOffered, "a tenant's templates may have %d tags in all: delete some", mostKept)
	}
	for id := range c.names.bySnapshot() {
		if k := c.kept[id]; k != nil && k.Named && tagged[id] == nil {
			orphans = append(orphans, k)
		}
	}
	return next, orphans, nil
}

func (c *catalog) bytes() (size int64) {
	c.Lock()
	defer c.Unlock()
	for _, k := range c.kept {
		size += k.Size()
	}
	return size
}

// layerBytes returns what the images that its snapshots rest on take of a bucket.
func (c *catalog) layerBytes() (size int64) {
	c.Lock()
	defer c.Unlock()
	counted := map[string]bool{}
	for _, k := range c.kept {
		for i := 0; k.image != nil && i < len(k.image.Layers); i++ {
			if l := k.image.Layers[i]; !counted[k.image.Objects[l.Digest]] {
				counted[k.image.Objects[l.Digest]], size = true, size+l.Size
			}
		}
	}
	return size
}

// builtImages returns those that its snapshots rest on. unknown is set if any cannot say.
func (c *catalog) builtImages() (needed map[string]bool, unknown bool) {
	c.Lock()
	defer c.Unlock()
	needed = map[string]bool{}
	for _, k := range c.kept {
		needed[k.Lineage.Built], unknown = true, unknown || k.Err != nil
	}
	return needed, unknown
}
