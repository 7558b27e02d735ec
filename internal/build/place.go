//go:build linux

package build

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/image/layer"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
)

// A rawPath survives JSON even if it is not UTF-8.
type rawPath string

func (p rawPath) MarshalText() ([]byte, error) { return strconv.AppendQuote(nil, string(p)), nil }

func (p *rawPath) UnmarshalText(text []byte) error {
	raw, err := strconv.Unquote(string(text))
	*p = rawPath(raw)
	return err
}

// An item is something to be put in an image.
type item struct {
	Name   rawPath
	Folder bool `json:",omitempty"`
	// Follow has a file go where a link of its name leads, and not replace the link.
	Follow bool `json:",omitempty"`
	// Alone has a file become the destination, unless that is a folder.
	Alone bool `json:",omitempty"`
}

// A placement is where items go, once the image's links are followed. The unpacker follows
// no absolute one.
type placement struct {
	// Paths has one for each item, and New the folders that are missing, in order.
	Paths, New []rawPath
}

type placeRequest struct {
	Stack layer.Stack
	Dest  string
}

// It is a job, since the caller may have no right to look into folders such as /root.
var placing = owners.NewJob("place", place)

func (v *view) place(dest string, items []item) (placement, error) {
	encoded, err := json.Marshal(items)
	if err != nil {
		return placement{}, err
	}
	return placing.Run(v.scheme, placeRequest{v.Stack, dest}, bytes.NewReader(encoded))
}

type placer struct {
	layer.Stack
	// folders has the places of those that were looked up, and missing those that are to be made.
	folders map[string]string
	missing map[rawPath]bool
	// bytes counts the names that are held.
	bytes int
}

func place(r placeRequest, in io.Reader) (placed placement, err error) {
	var items []item
	if err := json.NewDecoder(in).Decode(&items); err != nil {
		return placed, err
	}
	p := &placer{Stack: r.Stack, folders: map[string]string{}, missing: map[rawPath]bool{}}
	for _, it := range items {
		name := path.Join(r.Dest, string(it.Name))
		if it.Alone {
			if _, info, err := p.Resolve(r.Dest); err != nil || !info.IsDir() {
				name = r.Dest
			}
		}
		var at string
		if it.Folder {
			at, err = p.folder(name)
		} else {
			at, err = p.file(name, it.Follow || it.Alone)
		}
		if err != nil {
			return placed, fmt.Errorf("cannot write %.200q: %w", name, err)
		} else if p.bytes += len(name) + len(at); p.bytes > 4*maxNameBytes {
			return placed, errManyFiles
		}
		placed.Paths = append(placed.Paths, rawPath(at))
	}
	placed.New = slices.Sorted(maps.Keys(p.missing))
	return placed, nil
}

func (p *placer) folder(name string) (string, error) {
	if at, ok := p.folders[name]; ok {
		return at, nil
	}
	at, info, err := p.Resolve(name)
	if err == nil && !info.IsDir() {
		return "", fmt.Errorf("%.200q is a file in the image: remove it first", at)
	}
	for dir := at; errors.Is(err, fs.ErrNotExist) && dir != "/"; {
		if err = nil; !p.missing[rawPath(dir)] {
			p.missing[rawPath(dir)], p.bytes = true, p.bytes+len(dir)
			dir = path.Dir(dir)
			_, _, err = p.Resolve(dir)
		}
	}
	if err != nil {
		return "", errors.Unwrap(err)
	}
	p.folders[name] = at
	return at, checkPlace(at)
}

func (p *placer) file(name string, follow bool) (string, error) {
	// A link that leads nowhere is replaced.
	target, info, unresolved := p.Resolve(name)
	if follow && unresolved == nil {
		name = target
	}
	dir, err := p.folder(path.Dir(name))
	if err != nil {
		return "", err
	}
	at := path.Join(dir, path.Base(name))
	if unresolved == nil && info.IsDir() && target == at {
		return "", errors.New("it is a folder in the image: remove that first")
	}
	return at, checkPlace(at)
}

func checkPlace(at string) error {
	for _, dir := range [...]string{"/dev/", "/proc/", "/sys/", "/run/hotcell/"} {
		if strings.HasPrefix(at, dir) {
			return fmt.Errorf("each sandbox has a %s of its own: choose another place", dir)
		}
	}
	if strings.Contains(at, "/.wh.") {
		return errors.New("in a layer, a name that starts with .wh. means a deletion: rename it")
	}
	return nil
}
