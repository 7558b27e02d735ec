package wasi

import (
	"crypto/rand"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/vfs"
)

const (
	// maxVectors is IOV_MAX.
	maxVectors = 1024
	// maxPiece is how many bytes are moved between two yields.
	maxPiece = 256 << 10
)

// transfer gives move each buffer of a list, in pieces, until it falls short. It stores the
// count at countAt. An error after some bytes is left for the next call to find.
func (s *System) transfer(listAt, length, countAt uint32, move func([]byte) (int, error)) error {
	if length > maxVectors {
		return vfs.EINVAL
	}
	list, err := s.memory.at(listAt, length, 8)
	if err != nil {
		return err
	}
	total, more := 0, true
	for ; more && len(list) > 0; list = list[8:] {
		var buffer []byte
		buffer, err = s.memory.at(le.Uint32(list), le.Uint32(list[4:]), 1)
		// Buffers may overlap, so their sum can be more than a count holds.
		buffer = buffer[:min(len(buffer), math.MaxInt32-total)]
		for more = err == nil; more && len(buffer) > 0; {
			var n int
			piece := buffer[:min(len(buffer), maxPiece)]
			n, err = move(piece)
			total, buffer, more = total+n, buffer[n:], n == len(piece) && err == nil
			s.scheduler.Yield()
		}
	}
	if total == 0 && err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return s.memory.put32(countAt, uint32(total))
}

func (s *System) read(a args) error {
	d, err := s.descriptor(a.u32(0))
	switch {
	case err != nil:
		return err
	case d.file != nil:
		return s.transfer(a.u32(1), a.u32(2), a.u32(3), d.file.Read)
	case d.Reader == nil:
		return vfs.EBADF
	}
	poller, _ := d.Reader.(Poller)
	first := true
	return s.transfer(a.u32(1), a.u32(2), a.u32(3), func(p []byte) (n int, err error) {
		// Once it has anything, a read waits no more.
		if !first && poller == nil {
			return 0, nil
		}
		s.scheduler.Idle(func() {
			if poller != nil && (!first || d.flags&flagNonblock != 0) && !poller.Ready(0) {
				err = vfs.EAGAIN
			} else {
				n, err = d.Reader.Read(p)
			}
		})
		first = false
		return n, err
	})
}

func (s *System) write(a args) error {
	d, err := s.descriptor(a.u32(0))
	switch {
	case err != nil:
		return err
	case d.file != nil:
		return s.transfer(a.u32(1), a.u32(2), a.u32(3), d.file.Write)
	case d.Writer == nil:
		return vfs.EBADF
	}
	return s.transfer(a.u32(1), a.u32(2), a.u32(3), func(p []byte) (n int, err error) {
		if s.scheduler.Idle(func() { n, err = d.Writer.Write(p) }); err != nil {
			err = vfs.EPIPE
		}
		return n, err
	})
}

func (s *System) readAt(a args) error { return s.transferAt(a, (*vfs.File).ReadAt) }

func (s *System) writeAt(a args) error { return s.transferAt(a, (*vfs.File).WriteAt) }

func (s *System) transferAt(a args, move func(*vfs.File, []byte, int64) (int, error)) error {
	file, err := s.file(a.u32(0), vfs.ESPIPE)
	if err != nil {
		return err
	}
	offset := int64(a[3])
	return s.transfer(a.u32(1), a.u32(2), a.u32(4), func(p []byte) (int, error) {
		n, err := move(file, p, offset)
		offset += int64(n)
		return n, err
	})
}

func (s *System) seek(a args) error {
	file, err := s.file(a.u32(0), vfs.ESPIPE)
	if err != nil {
		return err
	}
	offset, err := file.Seek(int64(a[1]), int(a.u32(2)))
	if err != nil {
		return err
	}
	return s.memory.put64(a.u32(3), uint64(offset))
}

func (s *System) random(a args) error {
	buffer, err := s.memory.at(a.u32(0), a.u32(1), 1)
	for piece := range slices.Chunk(buffer, maxPiece) {
		_, _ = rand.Read(piece) // it never fails
		s.scheduler.Yield()
	}
	return err
}

// readDir fills a buffer, of which the last entry may be cut. A cookie counts entries, the
// two dots included. That of the last whole one stands for its name, whatever is removed meanwhile.
func (s *System) readDir(a args) error {
	d, err := s.descriptor(a.u32(0))
	if err != nil {
		return err
	} else if d.file == nil {
		return vfs.ENOTDIR
	}
	buffer, err := s.memory.at(a.u32(1), a.u32(2), 1)
	if err != nil {
		return err
	}
	var record [24 + vfs.MaxName]byte
	used := 0
	for cookie := a[3]; used < len(buffer); cookie++ {
		e, err := d.entry(cookie)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		whole := le.AppendUint64(le.AppendUint64(record[:0], cookie+1), e.Inode)
		whole = append(le.AppendUint64(whole, uint64(len(e.Name))|typeOf(e.Type)<<32), e.Name...)
		n := copy(buffer[used:], whole)
		if used += n; n == len(whole) && cookie >= dots {
			d.cookie, d.after = cookie+1, e.Name
		}
		s.scheduler.Yield()
	}
	return s.memory.put32(a.u32(4), uint32(used))
}

const dots = 2

func (d *descriptor) entry(cookie uint64) (vfs.DirEntry, error) {
	switch {
	case cookie < dots:
		name := ".."[:cookie+1]
		info, err := d.file.At().Stat(name, false)
		if errors.Is(err, vfs.ENOENT) {
			err = io.EOF // the folder has been removed
		}
		return vfs.DirEntry{Name: name, Inode: info.Inode, Type: info.Mode.Type()}, err
	case cookie == d.cookie:
		return d.file.Next(d.after, 0)
	default:
		return d.file.Next("", int(min(cookie-dots, math.MaxInt32)))
	}
}
