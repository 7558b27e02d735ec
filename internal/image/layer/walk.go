//go:build linux

package layer

import (
	"io"
	"io/fs"
	"os"
	"strings"
)

// Walk visits all that an overlay of the stack would show, each folder before what is in it. A
// name is relative to the root. content is that of a file or the target of a link, and else nil.
func (s Stack) Walk(visit func(name string, info fs.FileInfo, content io.Reader) error) error {
	return s.root().walk(visit)
}

func (n *node) walk(visit func(string, fs.FileInfo, io.Reader) error) error {
	seen := map[string]bool{}
	for i := 0; ; i++ {
		dir, found, err := n.layer(i)
		if !found {
			return err
		}
		entries, err := os.ReadDir(dir + n.path)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if seen[entry.Name()] {
				continue
			}
			seen[entry.Name()] = true
			child, err := n.child(entry.Name())
			if child != nil {
				err = child.show(visit)
			}
			if err != nil {
				return err
			}
		}
	}
}

func (n *node) show(visit func(string, fs.FileInfo, io.Reader) error) error {
	name := n.path[1:]
	switch {
	case n.isLink():
		target, err := n.readlink()
		if err != nil {
			return err
		}
		return visit(name, n.info, strings.NewReader(target))
	case n.info.Mode().IsRegular():
		file, err := n.open()
		if err != nil {
			return err
		}
		defer file.Close()
		return visit(name, n.info, file)
	}
	if err := visit(name, n.info, nil); err != nil || !n.info.IsDir() {
		return err
	}
	return n.walk(visit)
}
