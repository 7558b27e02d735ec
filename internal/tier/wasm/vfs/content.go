package vfs

// Content is kept and counted in pages, as on a tmpfs. A hole has none.
const pageSize = 4096

type page [pageSize]byte

func (f *FS) read(n *node, p []byte, offset int64) (int, error) {
	if offset >= n.size {
		return 0, nil
	}
	p = p[:min(int64(len(p)), n.size-offset)]
	if n.unread {
		return f.readHost(n, p, offset)
	}
	for rest := p; len(rest) > 0; {
		part := rest[:min(int64(len(rest)), pageSize-offset%pageSize)]
		if page := n.pages[offset/pageSize]; page != nil {
			copy(part, page[offset%pageSize:])
		} else {
			clear(part)
		}
		rest, offset = rest[len(part):], offset+int64(len(part))
	}
	return len(p), nil
}

// write stores as much of p as there is room for.
func (f *FS) write(n *node, p []byte, offset int64) (written int, err error) {
	if !n.mode.IsRegular() || len(p) == 0 {
		return len(p), nil
	} else if offset > MaxFileSize-int64(len(p)) {
		return 0, EFBIG
	} else if err := f.copyUp(n, n.size); err != nil {
		return 0, err
	}
	if n.touch(); n.pages == nil {
		n.pages = map[int64]*page{}
	}
	for written < len(p) {
		index := offset / pageSize
		if n.pages[index] == nil {
			if err := f.take(Quota{Bytes: pageSize}, 0); err != nil {
				return written, err
			}
			n.pages[index] = new(page)
		}
		count := copy(n.pages[index][offset%pageSize:], p[written:])
		written, offset = written+count, offset+int64(count)
		n.size = max(n.size, offset)
	}
	return written, nil
}

func (f *FS) truncate(n *node, size int64) error {
	if size > MaxFileSize {
		return EFBIG
	} else if err := f.copyUp(n, min(size, n.size)); err != nil {
		return err
	}
	if size < n.size {
		// A new map, since one never gives its room back.
		kept := map[int64]*page{}
		for index, page := range n.pages {
			if index*pageSize < size {
				kept[index] = page
			}
		}
		if last := kept[size/pageSize]; last != nil {
			clear(last[size%pageSize:])
		}
		f.give(Quota{Bytes: int64(len(n.pages)-len(kept)) * pageSize}, 0)
		n.pages = kept
	}
	n.size = size
	n.touch()
	return nil
}

// copyUp moves the first size bytes of a host's file into the scratch, before they are changed.
func (f *FS) copyUp(n *node, size int64) error {
	if !n.unread {
		return nil
	}
	count := (size + pageSize - 1) / pageSize
	needed := Quota{Bytes: count * pageSize, Inodes: 1}
	if err := f.take(needed, 0); err != nil {
		return err
	}
	pages := make(map[int64]*page, count)
	for index := range count {
		pages[index] = new(page)
		if _, err := f.readHost(n, pages[index][:min(pageSize, size-index*pageSize)], index*pageSize); err != nil {
			f.give(needed, 0)
			return err
		}
	}
	f.stopReading(n)
	n.pages, n.size, n.unread, n.counted = pages, size, false, n.counted+1
	return nil
}
