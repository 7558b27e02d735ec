// Package bundle is the form in which what a sandbox has written leaves it, and comes back.
//
// A bundle is a run of [Item]s, each a message of package wire. A folder comes before what is in
// it, and a file's item is followed by its content, as [WriteSparse] gives it. It is not a tar,
// since the agent must start without that library, and a tar has no holes.
//
// Any program that imports this package packs or applies one when it is executed under [Name].
package bundle

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// MaxDepth is how many folders may lie above an item.
const MaxDepth = 128

// maxItem has room for the longest link, and for all of a file's attributes.
const maxItem = 256 << 10

// An Item is one thing in a folder.
type Item struct {
	// Depth is 0 for the top of an area, whose Name is the area's.
	Depth int    `json:"depth,omitempty"`
	Name  []byte `json:"name,omitempty"`
	Kind  Kind   `json:"kind"`
	// Mode has the twelve bits of permission.
	Mode uint32 `json:"mode,omitempty"`
	UID  int    `json:"uid,omitempty"`
	GID  int    `json:"gid,omitempty"`
	// Modified is in nanoseconds since 1970.
	Modified int64 `json:"modified,omitempty"`
	Size     int64 `json:"size,omitempty"`
	// Target is a link's. For [Same] it is the path, within the area, of an earlier file.
	Target []byte `json:"target,omitempty"`
	// Whole marks a folder that holds nothing but what is listed.
	Whole bool `json:"whole,omitempty"`
	// Attributes holds the extended ones of the user's class.
	Attributes map[string][]byte `json:"attributes,omitempty"`
}

// A Kind is what an [Item] is.
type Kind string

// The kinds. They are stored, so they never change meaning.
const (
	Folder Kind = "folder"
	File   Kind = "file"
	Link   Kind = "link"
	FIFO   Kind = "fifo"
	// Same is a hard link.
	Same Kind = "same"
	// Gone is something of the image's, or the workspace's, that was removed.
	Gone Kind = "gone"
	// End follows the last item. With a Target, that is why the bundle is not whole.
	End Kind = "end"
)

// next reads an item. It takes the bundle to be hostile.
func next(in io.Reader) (*Item, error) {
	item := new(Item)
	if err := wire.Read(in, item, maxItem); err != nil {
		return nil, fmt.Errorf("the files broke off: %w", err)
	}
	return item, item.check()
}

func (i *Item) check() error {
	switch name := string(i.Name); {
	case i.Kind == End && len(i.Target) > 0:
		return fmt.Errorf("%.500s", i.Target)
	case i.Kind == End:
		return nil
	case !isName(name):
		return fmt.Errorf("%.100q cannot name a file", name)
	case i.Depth < 0 || i.Depth > MaxDepth || i.Depth == 0 && i.Kind != Folder || i.Size < 0 || i.Mode > 0o7777:
		return fmt.Errorf("the entry for %.100q is malformed", name)
	case i.Kind != Folder && i.Kind != File && i.Kind != Link && i.Kind != FIFO && i.Kind != Same && i.Kind != Gone:
		return fmt.Errorf("%.100q is of the unknown kind %.20q", name, i.Kind)
	}
	return nil
}

func isName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= 255 && !strings.ContainsAny(name, "/\x00")
}

// Walk reads a bundle to its end. visit is given each item with its area and its path there, which
// is "." for the top, and must read the content of a file from in.
func Walk(in io.Reader, visit func(area, path string, item *Item) error) error {
	var area string
	var folders []string
	for {
		item, err := next(in)
		if err != nil || item.Kind == End {
			return err
		} else if item.Depth > len(folders) {
			return fmt.Errorf("%.100q is in no folder", item.Name)
		}
		name := "."
		if folders = folders[:item.Depth]; item.Depth == 0 {
			area = string(item.Name)
		} else {
			name = path.Join(folders[item.Depth-1], string(item.Name))
		}
		if item.Kind == Folder {
			folders = append(folders, name)
		}
		if err := visit(area, name, item); err != nil {
			return err
		}
	}
}

// Copy copies a bundle, and fails unless it is whole and well formed.
func Copy(out io.Writer, in io.Reader) error {
	buffered := bufio.NewWriterSize(out, maxRun)
	in = io.TeeReader(bufio.NewReaderSize(in, maxRun), buffered)
	err := Walk(in, func(_, _ string, item *Item) error {
		if item.Kind == File {
			return skipContent(in, item)
		}
		return nil
	})
	return cmp.Or(buffered.Flush(), err)
}

func skipContent(in io.Reader, file *Item) error {
	return ReadSparse(in, file.Size, func(int64, []byte) error { return nil })
}
