//go:build linux

package boot

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// awaitWake answers the host until it has made this guest a sandbox.
func (g *guest) awaitWake() error {
	if g.accept = openPort; g.Vsock {
		var err error
		if g.accept, err = listen(); err != nil {
			return fmt.Errorf("cannot listen on vsock: %w", err)
		}
	}
	for {
		fd, err := g.accept()
		if err != nil {
			return fmt.Errorf("cannot open the channel: %w", err)
		}
		// A snapshot breaks a vsock connection.
		if woken, err := g.answer(fd); woken {
			return err
		}
	}
}

func (g *guest) answer(fd int) (woken bool, err error) {
	channel := os.NewFile(uintptr(fd), "channel")
	defer channel.Close()
	var request Request
	for request.Wake == nil {
		if wire.Read(channel, &request, maxRequest) != nil || request.Wake == nil && wire.Write(channel, wire.Reply{}) != nil {
			return false, nil
		}
	}
	more, err := g.wake(request.Wake, false)
	if err != nil {
		// The host ends the guest once it has read this.
		_ = wire.Write(channel, wire.Reply{Error: err.Error()})
		return false, nil
	}
	if err := wire.Write(channel, wire.Reply{}); err != nil {
		return true, err
	}
	return true, g.handOver(append([]int{fd}, more...)...)
}

// wake returns the descriptor of the workspace's changes, if there is one. It comes again after a restore.
func (g *guest) wake(w *Wake, again bool) (changes []int, err error) {
	now := unix.NsecToTimeval(w.Time)
	if err := errors.Join(reseed(w.Seed), unix.Settimeofday(&now)); err != nil {
		return nil, fmt.Errorf("cannot renew the guest's entropy and clock: %w", err)
	} else if w.Workspace == nil && len(w.Entries) == 0 {
		return nil, nil
	} else if again {
		// Each takes the place of one just like it. To set the quota anew would add to it all that is in use.
		return nil, g.makeAll(w.Entries)
	} else if err := g.quota.lift(); err != nil {
		return nil, err
	}
	if w.Workspace != nil || slices.ContainsFunc(w.Entries, func(e Entry) bool { return e.Lent != "" }) {
		if err := mount("/dev/"+g.disks.lent, lent, "erofs", unix.MS_RDONLY|inert, ""); err != nil {
			return nil, err
		}
	}
	if w.Workspace != nil {
		upper, err := g.mountWorkspace(w.Workspace)
		if changes = []int{upper}; err != nil {
			return nil, err
		}
	}
	if err := g.makeAll(w.Entries); err != nil {
		return nil, err
	}
	return changes, g.quota.apply()
}

// mountWorkspace returns its upper layer.
func (g *guest) mountWorkspace(e *Entry) (int, error) {
	const upper = scratch + "/workspace"
	if err := g.make(&Entry{Path: e.Path, Mode: fs.ModeDir | 0o755}); err != nil {
		return 0, err
	} else if err := errors.Join(overlay(lent+"/"+e.Lent, upper, root+string(e.Path)), os.Chown(root+string(e.Path), g.Owner[0], g.Owner[1])); err != nil {
		return 0, err
	}
	return openChanges(upper)
}

// openChanges opens an upper layer, read-only and with no way up.
func openChanges(upper string) (int, error) {
	tree, err := unix.OpenTree(unix.AT_FDCWD, upper, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return 0, err
	}
	return tree, unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

// reseed mixes the seed into the kernel's pool, and has every generator start again from that.
func reseed(seed []byte) error {
	fd, err := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	info := append(binary.NativeEndian.AppendUint32(binary.NativeEndian.AppendUint32(nil, uint32(8*len(seed))), uint32(len(seed))), seed...)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&info[0]))); errno != 0 {
		return errno
	}
	return unix.IoctlSetInt(fd, unix.RNDRESEEDCRNG, 0)
}
