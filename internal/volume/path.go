//go:build linux

package volume

import (
	"path"
	"slices"
	"strings"
	"unicode/utf8"
)

// The bounds on a path.
const (
	MaxPath  = 4096
	MaxDepth = 100
)

// A Path is clean, and starts with a slash, which is the top of its volume.
type Path string

// ParsePath reads one that may lack the first slash.
func ParsePath(text string) (Path, error) {
	clean := path.Clean("/" + text)
	switch {
	case text == "":
		return "", fail(Invalid, "path is missing: give one, which is / for the top of the volume")
	case len(text) > MaxPath || len(clean) > MaxPath || strings.Count(clean, "/") > MaxDepth:
		return "", fail(Invalid, "a path may have %d bytes and %d parts: shorten it", MaxPath, MaxDepth)
	case !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		return "", fail(Invalid, "%.200q is not a path: use UTF-8, with no NUL", text)
	case slices.Contains(strings.Split(text, "/"), ".."):
		return "", fail(Invalid, "%.200q has .. in it: give the path from the top of the volume", text)
	}
	return Path(clean), nil
}

// local returns it as [os.Root] takes it.
func (p Path) local() string { return path.Clean("." + string(p)) }

func (p Path) parent() Path { return Path(path.Dir(string(p))) }

// base is what names it in its parent. For the top, that is itself.
func (p Path) base() string { return path.Base(p.local()) }

func (p Path) child(name string) Path { return Path(path.Join(string(p), name)) }
