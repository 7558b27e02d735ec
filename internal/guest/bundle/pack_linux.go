package bundle

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// A packer walks one area, whose workload is not running.
type packer struct {
	wire.Area
	out   *bufio.Writer
	own   []string
	mount uint64
	// linked holds the first path of each file that has several.
	linked map[uint64]string
	buffer []byte
}

// Pack writes a bundle. open returns the folder of an area or, if it is an overlay, its upper layer.
func Pack(out io.Writer, what *wire.Areas, open func(wire.Area) (*os.File, error)) error {
	p := &packer{out: bufio.NewWriterSize(out, maxRun), own: what.Own, buffer: make([]byte, 64<<10)}
	var failure error
	for i := 0; i < len(what.List) && failure == nil; i++ {
		if p.Area, p.linked = what.List[i], map[uint64]string{}; !p.Covered {
			failure = p.pack(open)
		}
	}
	end := Item{Kind: End}
	if failure != nil {
		end.Target = []byte(failure.Error())
	}
	return errors.Join(failure, wire.Write(p.out, end), p.out.Flush())
}

func (p *packer) pack(open func(wire.Area) (*os.File, error)) error {
	top, err := open(p.Area)
	if err != nil {
		return p.cannot(".", err)
	}
	defer top.Close()
	stat, err := statAt(int(top.Fd()), "")
	if p.mount = stat.Mnt_id; err != nil {
		return p.cannot(".", err)
	}
	return p.folder(top, ".", itemOf(p.Name, 0, &stat))
}

func (p *packer) cannot(name string, err error) error {
	return fmt.Errorf("cannot read %.200q: %w", path.Join(p.Path, name), err)
}

func itemOf(name string, depth int, stat *unix.Statx_t) *Item {
	return &Item{
		Depth: depth, Name: []byte(name), Mode: uint32(stat.Mode & 0o7777), UID: int(stat.Uid), GID: int(stat.Gid),
		Modified: stat.Mtime.Sec*1e9 + int64(stat.Mtime.Nsec),
	}
}

func (p *packer) folder(folder *os.File, dir string, item *Item) error {
	names, err := folder.Readdirnames(0)
	if err != nil {
		return p.cannot(dir, err)
	} else if item.Depth == MaxDepth && len(names) > 0 {
		return p.cannot(dir, fmt.Errorf("folders may nest %d deep", MaxDepth))
	}
	item.Kind, item.Whole = Folder, !p.Overlay
	p.attributes(folder, item)
	err = wire.Write(p.out, item)
	slices.Sort(names)
	for i := 0; i < len(names) && err == nil; i++ {
		err = p.visit(int(folder.Fd()), names[i], path.Join(dir, names[i]), item.Depth+1)
	}
	return err
}

func (p *packer) visit(parent int, name, file string, depth int) error {
	stat, err := statAt(parent, name)
	if err != nil {
		return p.cannot(file, err)
	}
	item := itemOf(name, depth, &stat)
	switch kind := stat.Mode & unix.S_IFMT; {
	case stat.Mnt_id != p.mount || slices.Contains(p.own, path.Join(p.Path, file)):
		return nil
	case kind == unix.S_IFDIR:
		folder, err := openAt(parent, name, unix.O_DIRECTORY, 0)
		if err != nil {
			return p.cannot(file, err)
		}
		defer folder.Close()
		return p.folder(folder, file, item)
	case kind == unix.S_IFREG && stat.Nlink > 1 && p.linked[stat.Ino] != "":
		item.Kind, item.Target = Same, []byte(p.linked[stat.Ino])
	case kind == unix.S_IFREG:
		return p.file(parent, file, item, &stat)
	case kind == unix.S_IFLNK:
		size, err := unix.Readlinkat(parent, name, p.buffer)
		if err != nil {
			return p.cannot(file, err)
		}
		item.Kind, item.Target = Link, p.buffer[:size]
	case kind == unix.S_IFIFO:
		item.Kind = FIFO
	case p.Overlay:
		item.Kind = Gone // a whiteout, or a socket, which is nothing without its process
	default:
		return nil
	}
	return wire.Write(p.out, item)
}

func (p *packer) file(parent int, name string, item *Item, stat *unix.Statx_t) error {
	// Non-blocking, in case it has become a FIFO.
	file, err := openAt(parent, string(item.Name), unix.O_NONBLOCK, 0)
	if err != nil {
		return p.cannot(name, err)
	}
	defer file.Close()
	if stat.Nlink > 1 && len(name) < unix.PathMax {
		p.linked[stat.Ino] = name
	}
	item.Kind, item.Size = File, int64(stat.Size)
	p.attributes(file, item)
	if err := wire.Write(p.out, item); err != nil {
		return err
	}
	return WriteSparse(p.out, file, item.Size)
}

// attributes finds none on a filesystem that has none.
func (p *packer) attributes(file *os.File, item *Item) {
	size, _ := unix.Flistxattr(int(file.Fd()), p.buffer)
	for name := range strings.SplitSeq(string(p.buffer[:max(size, 0)]), "\x00") {
		if !strings.HasPrefix(name, userClass) {
			continue
		}
		switch size, err := unix.Fgetxattr(int(file.Fd()), name, p.buffer); {
		case err != nil:
		case isUsers(name):
			if item.Attributes == nil {
				item.Attributes = map[string][]byte{}
			}
			item.Attributes[name] = slices.Clone(p.buffer[:size])
		case name == overlayClass+"opaque" && string(p.buffer[:size]) == "y":
			item.Whole = true
		}
	}
}
