package bundle

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// An applier writes through the sandbox's own view of its files, so its quotas hold.
type applier struct {
	*wire.Areas
	in   io.Reader
	root int
	// dir is the path of the area that is being written, and mount its id.
	dir   string
	mount uint64
	// open is the chain of folders from the area's top.
	open []openFolder
}

// An openFolder has no file if all that is in it is to be passed over.
type openFolder struct {
	file *os.File
	item *Item
}

// Apply makes the areas beneath root what they were when a bundle was packed. They must be as
// in a new sandbox. What is mounted in them stays as it is.
func Apply(root int, in io.Reader, what *wire.Areas) error {
	a := &applier{Areas: what, in: bufio.NewReaderSize(in, maxRun), root: root}
	err := Walk(a.in, func(area, name string, item *Item) error {
		err := a.closeFrom(item.Depth)
		if err == nil && item.Depth == 0 {
			err = a.enter(area, item)
		} else if err == nil {
			err = a.put(path.Join(a.dir, name), item)
		}
		if err != nil {
			return fmt.Errorf("cannot write %.200q: %w", path.Join(a.dir, name), err)
		}
		return nil
	})
	return cmp.Or(err, a.closeFrom(0))
}

// closeFrom gives folders their own modes and times, now that they are full.
func (a *applier) closeFrom(depth int) (err error) {
	for _, f := range slices.Backward(a.open[depth:]) {
		if f.file != nil {
			err = errors.Join(err, describe(f.file, f.item), f.file.Close())
		}
	}
	a.open = a.open[:depth]
	return err
}

func (a *applier) enter(area string, item *Item) error {
	i := slices.IndexFunc(a.List, func(known wire.Area) bool { return known.Name == area })
	if i < 0 {
		return fmt.Errorf("the sandbox has no place for the area %.40q", area)
	} else if a.List[i].Covered {
		return a.passOver(item)
	}
	a.dir = a.List[i].Path
	top, err := OpenFolder(a.root, a.dir)
	if err != nil {
		return err
	}
	a.open = append(a.open, openFolder{top, item})
	stat, err := statAt(int(top.Fd()), "")
	if a.mount = stat.Mnt_id; err == nil && item.Whole {
		err = a.empty(top, a.dir)
	}
	return err
}

func (a *applier) isKept(file string, stat *unix.Statx_t) bool {
	return stat.Mnt_id != a.mount || slices.Contains(a.Own, file)
}

func (a *applier) put(file string, item *Item) error {
	above := a.open[item.Depth-1].file
	if above == nil {
		return a.passOver(item)
	}
	parent, name := int(above.Fd()), string(item.Name)
	stat, absent := statAt(parent, name)
	if absent == nil && a.isKept(file, &stat) {
		return a.passOver(item)
	} else if absent == nil && (item.Kind != Folder || !isFolder(&stat)) {
		if err := a.remove(parent, name, file); err != nil {
			return err
		} else if _, absent = statAt(parent, name); absent == nil {
			return a.passOver(item)
		}
	}
	switch item.Kind {
	case Folder:
		return a.folder(parent, file, item, absent == nil)
	case File:
		made, err := openAt(parent, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		return cmp.Or(FillSparse(made, a.in, item.Size), describe(made, item), made.Close())
	case Link:
		return cmp.Or(unix.Symlinkat(string(item.Target), parent, name), describeAt(parent, item))
	case FIFO:
		return cmp.Or(unix.Mknodat(parent, name, unix.S_IFIFO|item.Mode, 0), describeAt(parent, item))
	case Same:
		return a.link(parent, name, string(item.Target))
	default:
		return nil
	}
}

func (a *applier) passOver(item *Item) error {
	switch item.Kind {
	case Folder:
		a.open = append(a.open, openFolder{})
	case File:
		return skipContent(a.in, item)
	default:
	}
	return nil
}

func (a *applier) folder(parent int, dir string, item *Item, exists bool) error {
	if !exists {
		if err := unix.Mkdirat(parent, string(item.Name), 0o700); err != nil {
			return err
		}
	}
	folder, err := openAt(parent, string(item.Name), unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	if a.open = append(a.open, openFolder{folder, item}); exists && item.Whole {
		return a.empty(folder, dir)
	}
	return nil
}

func (a *applier) link(parent int, name, first string) error {
	dir, err := OpenFolder(int(a.open[0].file.Fd()), path.Dir(first))
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Linkat(int(dir.Fd()), path.Base(first), parent, name, 0)
}

func (a *applier) empty(folder *os.File, dir string) error {
	names, err := folder.Readdirnames(0)
	for i := 0; i < len(names) && err == nil; i++ {
		err = a.remove(int(folder.Fd()), names[i], path.Join(dir, names[i]))
	}
	return err
}

// remove leaves what is kept, and the folders above that.
func (a *applier) remove(parent int, name, file string) error {
	stat, err := statAt(parent, name)
	if err != nil || a.isKept(file, &stat) {
		return err
	} else if !isFolder(&stat) {
		return unix.Unlinkat(parent, name, 0)
	}
	folder, err := openAt(parent, name, unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err = cmp.Or(a.empty(folder, file), unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)); errors.Is(err, unix.ENOTEMPTY) {
		return nil
	}
	return err
}

// describe sets the owner before the mode, of which that clears some.
func describe(file *os.File, item *Item) (err error) {
	fd := int(file.Fd())
	for name, value := range item.Attributes {
		if isUsers(name) {
			err = cmp.Or(err, unix.Fsetxattr(fd, name, value, 0))
		}
	}
	times := timesOf(item)
	if err = cmp.Or(err, unlessOneOwner(unix.Fchown(fd, item.UID, item.GID)), unix.Fchmod(fd, item.Mode)); err != nil {
		return err
	} else if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), 0, uintptr(unsafe.Pointer(&times[0])), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func describeAt(parent int, item *Item) error {
	name := string(item.Name)
	return cmp.Or(unlessOneOwner(unix.Fchownat(parent, name, item.UID, item.GID, unix.AT_SYMLINK_NOFOLLOW)),
		unix.UtimesNanoAt(parent, name, timesOf(item), unix.AT_SYMLINK_NOFOLLOW))
}

func timesOf(item *Item) []unix.Timespec {
	return []unix.Timespec{unix.NsecToTimespec(item.Modified), unix.NsecToTimespec(item.Modified)}
}

// unlessOneOwner drops the failure of a sandbox that has one id, which owns all its files.
func unlessOneOwner(err error) error {
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EPERM) {
		return nil
	}
	return err
}
