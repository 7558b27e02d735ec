//go:build linux

package helper

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

const watched = unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_MODIFY | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_ATTRIB |
	unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_ONLYDIR

type watcher struct {
	*helper
	*Request
	top     string
	inotify int
	// folders holds the path of each watch, relative to the top.
	folders map[int]string
}

// watch ends only with a failure, or with the helper.
func (h *helper) watch(top string, request *Request) (err error) {
	w := &watcher{helper: h, Request: request, top: top, folders: map[int]string{}}
	if err := isFolder(top); err != nil {
		return err
	} else if w.inotify, err = unix.InotifyInit1(unix.IN_CLOEXEC); err != nil {
		return fmt.Errorf("cannot watch, which takes inotify and a tier with namespaces: %w", err)
	}
	defer unix.Close(w.inotify)
	if err = w.add(".", false); err == nil {
		err = h.reply(Reply{})
	}
	for events := make([]byte, 64<<10); err == nil; {
		var n int
		if err = h.out.Flush(); err == nil {
			n, err = unix.Read(w.inotify, events)
		}
		if errors.Is(err, unix.EINTR) {
			err = nil
		}
		// Each is a struct inotify_event: a watch, a mask, a cookie, a length and a name.
		for rest := events[:max(n, 0)]; len(rest) > 0 && err == nil; {
			word := func(i int) uint32 { return binary.NativeEndian.Uint32(rest[4*i:]) }
			end := unix.SizeofInotifyEvent + int(word(3))
			err = w.handle(int(int32(word(0))), word(1), unix.ByteSliceToString(rest[unix.SizeofInotifyEvent:end]))
			rest = rest[end:]
		}
	}
	return err
}

// add watches a folder and, if need be, those beneath it. In one that is fresh, what is
// there already was made before it could be watched.
func (w *watcher) add(folder string, fresh bool) error {
	id, err := unix.InotifyAddWatch(w.inotify, path.Join(w.top, folder), watched)
	if err != nil && (folder == "." || errors.Is(err, unix.ENOSPC)) {
		return fmt.Errorf("cannot watch %s: %w", path.Join(w.top, folder), err)
	} else if err == nil {
		w.folders[id] = folder
	}
	if !w.Recursive {
		return nil
	}
	entries, _ := os.ReadDir(path.Join(w.top, folder)) // it may have gone
	for _, entry := range entries {
		var err error
		name := path.Join(folder, entry.Name())
		if fresh {
			err = w.report(Created, name)
		}
		if err == nil && entry.IsDir() {
			err = w.add(name, fresh)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *watcher) handle(id int, mask uint32, name string) error {
	folder, known := w.folders[id]
	name, deeper := path.Join(folder, name), w.Recursive && mask&unix.IN_ISDIR != 0
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		return errors.New("changes came faster than they were read, and some are lost: watch again")
	case mask&unix.IN_IGNORED != 0:
		delete(w.folders, id)
		return nil
	case !known || name == folder && folder != ".": // its parent reports it
		return nil
	case mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
		if err := w.report(Created, name); err != nil || !deeper {
			return err
		}
		return w.add(name, mask&unix.IN_CREATE != 0)
	case mask&(unix.IN_MOVED_FROM|unix.IN_MOVE_SELF) != 0:
		for id, folder := range w.folders {
			if deeper && strings.HasPrefix(folder+"/", name+"/") {
				_, _ = unix.InotifyRmWatch(w.inotify, uint32(id)) // it may have gone
				delete(w.folders, id)
			}
		}
		return w.report(Renamed, name)
	default:
		changes := map[uint32]Change{unix.IN_MODIFY: Written, unix.IN_ATTRIB: Altered}
		return w.report(cmp.Or(changes[mask&^unix.IN_ISDIR], Removed), name)
	}
}

func (w *watcher) report(change Change, name string) error {
	event := Reply{Change: change, Name: name}
	if w.Entries && change != Removed && change != Renamed {
		event.Entry, _ = w.describe(path.Join(w.top, name)) // it may have gone
	}
	return w.reply(event)
}
