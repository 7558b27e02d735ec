package wasi

import (
	"cmp"
	"io/fs"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/vfs"
)

// A descriptor is an open file, or else a stream.
type descriptor struct {
	Stream
	file *vfs.File
	// preopened is the name of a folder that the module starts with.
	preopened string
	flags     uint16
	// A listing that asks for cookie goes on after the name.
	cookie uint64
	after  string
}

// A descriptor's flags, and those of its rights that are not always given.
const (
	flagAppend   = 1 << 0
	flagNonblock = 1 << 2
	allFlags     = 1<<5 - 1

	rightRead    = 1 << 1
	rightSeek    = 1<<2 | 1<<5
	rightWrite   = 1 << 6
	rightReadDir = 1 << 14
	allRights    = 1<<28 - 1
)

// The types of file. A pipe has none.
const typeUnknown, typeDevice, typeFolder, typeFile, typeLink = 0, 2, 3, 4, 7

func typeOf(mode fs.FileMode) uint64 {
	switch {
	case mode.IsDir():
		return typeFolder
	case mode.IsRegular():
		return typeFile
	case mode&fs.ModeSymlink != 0:
		return typeLink
	default:
		return typeDevice
	}
}

func (s *System) descriptor(fd uint32) (*descriptor, error) {
	if uint64(fd) >= uint64(len(s.descriptors)) || s.descriptors[fd] == nil {
		return nil, vfs.EBADF
	}
	return s.descriptors[fd], nil
}

// file fails with onStream if the descriptor is one.
func (s *System) file(fd uint32, onStream vfs.Errno) (*vfs.File, error) {
	d, err := s.descriptor(fd)
	if err != nil {
		return nil, err
	} else if d.file == nil {
		return nil, onStream
	}
	return d.file, nil
}

func (s *System) place(fd int, d *descriptor) {
	for len(s.descriptors) <= fd {
		s.descriptors = append(s.descriptors, nil)
	}
	if s.descriptors[fd] = d; d.preopened == "" {
		s.config.Open.Add(1)
	}
}

// add gives a descriptor the lowest number that is free.
func (s *System) add(d *descriptor) int {
	for s.firstFree < len(s.descriptors) && s.descriptors[s.firstFree] != nil {
		s.firstFree++
	}
	s.place(s.firstFree, d)
	return s.firstFree
}

// take frees a number that is in use.
func (s *System) take(fd int) *descriptor {
	d := s.descriptors[fd]
	if s.descriptors[fd], s.firstFree = nil, min(s.firstFree, fd); d.preopened == "" {
		s.config.Open.Add(-1)
	}
	return d
}

func (s *System) close(fd int) {
	if s.descriptors[fd] == nil {
		return
	}
	if d := s.take(fd); d.file != nil {
		d.file.Close()
	}
}

func (s *System) preopen(fd int, name, dir string) error {
	file, err := s.config.Files.Open(dir, vfs.Read|vfs.Folder)
	if err == nil {
		s.place(fd, &descriptor{file: file, preopened: name})
	}
	return err
}

// check serves the calls that have nothing to do for files in memory.
func (s *System) check(a args) error {
	_, err := s.descriptor(a.u32(0))
	return err
}

func (s *System) noSocket(a args) error { return cmp.Or(s.check(a), error(vfs.ENOTSOCK)) }

func (s *System) closeCall(a args) error {
	err := s.check(a)
	if err == nil {
		s.close(int(a.u32(0)))
	}
	return err
}

// renumber needs both to be open, as the specification says. So the table cannot be made to grow.
func (s *System) renumber(a args) error {
	if err := cmp.Or(s.check(a), s.check(a[1:])); err != nil {
		return err
	}
	if from, to := int(a.u32(0)), int(a.u32(1)); from != to {
		s.close(to)
		s.place(to, s.take(from))
	}
	return nil
}

func (s *System) status(a args) error {
	d, err := s.descriptor(a.u32(0))
	if err != nil {
		return err
	}
	kind, rights, readable, writable := uint64(typeUnknown), uint64(allRights&^rightSeek), d.Reader != nil, d.Writer != nil
	if d.file != nil {
		kind, rights, readable, writable = typeOf(d.file.Stat().Mode), allRights, d.file.Flags&vfs.Read != 0, d.file.Flags&vfs.Write != 0
	}
	// wasi-libc tells the mode of access from these.
	if !readable {
		rights &^= rightRead | rightReadDir
	}
	if !writable {
		rights &^= rightWrite
	}
	return s.memory.put64(a.u32(1), kind|uint64(d.flags)<<16, rights, allRights)
}

func (s *System) setFlags(a args) error {
	d, err := s.descriptor(a.u32(0))
	if err == nil {
		d.setFlags(a.u32(1))
	}
	return err
}

func (d *descriptor) setFlags(flags uint32) {
	if d.flags = uint16(flags & allFlags); d.file == nil {
		return
	}
	if d.file.Flags &^= vfs.Append; flags&flagAppend != 0 {
		d.file.Flags |= vfs.Append
	}
}

func (s *System) prestat(a args) error {
	d, err := s.descriptor(a.u32(0))
	if err != nil || d.preopened == "" {
		return vfs.EBADF
	}
	return s.memory.put64(a.u32(1), uint64(len(d.preopened))<<32)
}

func (s *System) prestatName(a args) error {
	d, err := s.descriptor(a.u32(0))
	if err != nil || d.preopened == "" {
		return vfs.EBADF
	}
	name, err := s.memory.at(a.u32(1), a.u32(2), 1)
	if err == nil && copy(name, d.preopened) < len(d.preopened) {
		return vfs.ENAMETOOLONG
	}
	return err
}

func (s *System) stat(a args) error {
	d, err := s.descriptor(a.u32(0))
	if err != nil {
		return err
	} else if d.file == nil {
		return s.memory.put64(a.u32(1), 0, uint64(a.u32(0)), typeUnknown, 1, 0, 0, 0, 0)
	}
	return s.memory.putInfo(a.u32(1), d.file.Stat())
}

func (m memory) putInfo(address uint32, info vfs.Info) error {
	const device = 1
	accessed, modified := uint64(info.Accessed.UnixNano()), uint64(info.Modified.UnixNano())
	return m.put64(address, device, info.Inode, typeOf(info.Mode), uint64(info.Links), uint64(info.Size), accessed, modified, modified)
}

func (s *System) truncate(a args) error {
	file, err := s.file(a.u32(0), vfs.EINVAL)
	if err != nil {
		return err
	}
	return file.Truncate(int64(a[1]))
}

// allocate is refused, since it would have to promise room. posix_fallocate's callers then write.
func (s *System) allocate(a args) error { return cmp.Or(s.check(a), error(vfs.ENOTSUP)) }

func (s *System) setTimes(a args) error {
	file, err := s.file(a.u32(0), vfs.EINVAL)
	if err != nil {
		return err
	}
	accessed, modified, err := times(a[1:])
	if err != nil {
		return err
	}
	return file.SetTimes(accessed, modified)
}

// times reads two times and then their flags, two bits for each: use the time given, or use now.
func times(a args) (accessed, modified time.Time, err error) {
	for i, t := range []*time.Time{&accessed, &modified} {
		switch a.u32(2) >> (2 * i) & 3 {
		case 1:
			*t = time.Unix(0, int64(a[i]))
		case 2:
			*t = time.Now()
		case 3:
			err = vfs.EINVAL
		}
	}
	return accessed, modified, err
}
