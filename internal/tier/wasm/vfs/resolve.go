package vfs

import "strings"

// An At is a folder that relative paths start from. Its methods fail with an [Errno].
type At struct {
	fs  *FS
	dir *node
}

// A place is where a path leads: a name in a folder, and what is there, if anything.
type place struct {
	dir  *node
	name string
	node *node
	// slash is set if the path ended in one, and so must name a folder.
	slash bool
}

// isDot reports whether the place is not an entry of its folder, but a way to some folder.
func (p place) isDot() bool { return p.name == "." || p.name == ".." }

// resolve walks a path as Linux does. It follows a link at the end only if asked to.
func (a At) resolve(name string, follow bool) (place, error) {
	switch {
	case name == "":
		return place{}, ENOENT
	case len(name) > MaxPath:
		return place{}, ENAMETOOLONG
	case strings.Contains(name, "\x00"):
		return place{}, EINVAL
	}
	for dir, links := a.dir, 0; ; {
		if name[0] == '/' {
			if dir, name = a.fs.dir, strings.TrimLeft(name, "/"); name == "" {
				name = "."
			}
		}
		first, rest, slash := strings.Cut(name, "/")
		rest = strings.TrimLeft(rest, "/")
		n, err := a.fs.child(dir, first)
		switch {
		case err != nil:
			return place{}, err
		case n != nil && n.isLink() && (follow || rest != ""):
			if links++; links > maxLinks {
				return place{}, ELOOP
			} else if err := a.fs.see(n); err != nil {
				return place{}, err
			}
			if name = n.target + name[len(first):]; n.target == "" {
				return place{}, ENOENT
			}
		case rest == "":
			return place{dir, first, n, slash}, nil
		case n == nil:
			return place{}, ENOENT
		default:
			dir, name = n, rest
		}
	}
}

// find returns what is at a path.
func (a At) find(name string, follow bool) (*node, error) {
	p, err := a.resolve(name, follow || strings.HasSuffix(name, "/"))
	switch {
	case err != nil:
		return nil, err
	case p.node == nil:
		return nil, ENOENT
	case p.slash && !p.node.mode.IsDir():
		return nil, ENOTDIR
	default:
		return p.node, nil
	}
}

// vacancy returns a place where something can be made.
func (a At) vacancy(name string, folder bool) (place, error) {
	p, err := a.resolve(name, false)
	switch {
	case err != nil:
		return p, err
	case p.node != nil:
		return p, EEXIST
	case p.slash && !folder:
		return p, ENOENT
	default:
		return p, p.writable()
	}
}

// writable checks that the place's folder can gain or lose the entry.
func (p place) writable() error {
	switch {
	case p.dir.readOnly:
		return EROFS
	case p.dir.links == 0:
		return ENOENT
	case p.node != nil && p.node.pinned:
		return EBUSY
	default:
		return nil
	}
}
