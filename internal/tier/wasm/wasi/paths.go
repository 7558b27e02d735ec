package wasi

import (
	"errors"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/vfs"
)

// lookupFollow is the one flag of a lookup.
const lookupFollow = 1

// path reads a path and the folder that it starts from. It may lead above that folder:
// the whole tree is the sandbox's own.
func (s *System) path(fd, address, length uint32) (vfs.At, string, error) {
	d, err := s.descriptor(fd)
	if err != nil {
		return vfs.At{}, "", err
	} else if d.file == nil {
		return vfs.At{}, "", vfs.ENOTDIR
	}
	name, err := s.memory.path(address, length)
	if err == nil && d.preopened == "." && s.startsAtRoot(d.file.At(), name) {
		return s.config.Files.At, name, nil
	}
	return d.file.At(), name, err
}

// startsAtRoot decides for wasi-libc, which takes its working directory to be /, and so asks
// for both a/b and /a/b as a/b. That is /a/b if only the root has an a.
func (s *System) startsAtRoot(dir vfs.At, name string) bool {
	first, _, _ := strings.Cut(name, "/")
	if _, err := dir.Stat(first, false); !errors.Is(err, vfs.ENOENT) {
		return false
	}
	_, err := s.config.Files.Stat(first, false)
	return err == nil
}

func onPath(do func(vfs.At, string) error) func(*System, args) error {
	return func(s *System, a args) error {
		at, name, err := s.path(a.u32(0), a.u32(1), a.u32(2))
		if err != nil {
			return err
		}
		return do(at, name)
	}
}

func (s *System) openPath(a args) error {
	at, name, err := s.path(a.u32(0), a.u32(2), a.u32(3))
	if err != nil {
		return err
	}
	result, err := s.memory.at(a.u32(8), 1, 4)
	if err != nil {
		return err
	} else if s.config.Open.Load() >= int64(s.config.MaxOpen) {
		return vfs.EMFILE
	}
	file, err := at.Open(name, openFlags(a.u32(1), a.u32(4), a[5]))
	if err != nil {
		return err
	}
	d := &descriptor{file: file}
	d.setFlags(a.u32(7))
	le.PutUint32(result, uint32(s.add(d)))
	return nil
}

func openFlags(lookup, open uint32, rights uint64) (flags vfs.Flags) {
	for bit, flag := range []vfs.Flags{vfs.Create, vfs.Folder, vfs.Exclusive, vfs.Truncate} {
		if open&(1<<bit) != 0 {
			flags |= flag
		}
	}
	if lookup&lookupFollow == 0 {
		flags |= vfs.NoFollow
	}
	if rights&rightRead != 0 || rights&rightWrite == 0 {
		flags |= vfs.Read
	}
	// Some libraries ask for every right to a folder, for the sake of what is in it.
	if rights&rightWrite != 0 && flags&vfs.Folder == 0 {
		flags |= vfs.Write
	}
	return flags
}

func (s *System) statPath(a args) error {
	at, name, err := s.path(a.u32(0), a.u32(2), a.u32(3))
	if err != nil {
		return err
	}
	info, err := at.Stat(name, a.u32(1)&lookupFollow != 0)
	if err != nil {
		return err
	}
	return s.memory.putInfo(a.u32(4), info)
}

func (s *System) setPathTimes(a args) error {
	at, name, err := s.path(a.u32(0), a.u32(2), a.u32(3))
	if err != nil {
		return err
	}
	accessed, modified, err := times(a[4:])
	if err != nil {
		return err
	}
	return at.SetTimes(name, a.u32(1)&lookupFollow != 0, accessed, modified)
}

func (s *System) link(a args) error {
	from, name, err := s.path(a.u32(0), a.u32(2), a.u32(3))
	if err != nil {
		return err
	}
	to, newName, err := s.path(a.u32(4), a.u32(5), a.u32(6))
	if err != nil {
		return err
	}
	return from.Link(name, a.u32(1)&lookupFollow != 0, to, newName)
}

func (s *System) rename(a args) error {
	from, name, err := s.path(a.u32(0), a.u32(1), a.u32(2))
	if err != nil {
		return err
	}
	to, newName, err := s.path(a.u32(3), a.u32(4), a.u32(5))
	if err != nil {
		return err
	}
	return from.Rename(name, to, newName)
}

func (s *System) readlink(a args) error {
	at, name, err := s.path(a.u32(0), a.u32(1), a.u32(2))
	if err != nil {
		return err
	}
	buffer, err := s.memory.at(a.u32(3), a.u32(4), 1)
	if err != nil {
		return err
	}
	target, err := at.Readlink(name)
	if err != nil {
		return err
	}
	return s.memory.put32(a.u32(5), uint32(copy(buffer, target)))
}

func (s *System) symlink(a args) error {
	target, err := s.memory.path(a.u32(0), a.u32(1))
	if err != nil {
		return err
	}
	at, name, err := s.path(a.u32(2), a.u32(3), a.u32(4))
	if err != nil {
		return err
	}
	return at.Symlink(target, name)
}
