//go:build linux

package container

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/linux/disk"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/local"
)

// This file chooses what a sandbox keeps on the host's disk, and makes it.

// planScratch chooses where the scratch goes, and returns what bounds it there.
func (w *wall) planScratch() tier.Enforcer {
	limits := &w.plan.Limits
	c := &scratch{bytes: int64(limits.Disk), inodes: int64(limits.Inodes)}
	w.root.scratch = c
	var why, cure string
	switch {
	case (w.root.image != nil || w.root.workspace != nil) && !tmpfsHoldsOverlays():
		why, cure = "before Linux 6.6 an overlay's scratch must be on disk", "use Linux 6.6 or later"
	case limits.Disk > limits.Memory/2:
		why, cure = "scratch over half of the memory limit is on disk", fmt.Sprintf("raise --memory to %s", 2*limits.Disk)
	default:
		w.Agent.Scratch = sharedMemory
		return tier.Enforcer{Name: "tmpfs"}
	}
	err, fix := errors.New("only root can give it a filesystem of its own"), "run hotcell as root"
	if w.ids.lease != nil {
		if err, fix = w.makeDisk(), "install e2fsprogs and allow loop devices"; err == nil {
			w.Agent.Scratch = sharedMemory
			return tier.Enforcer{Name: "ext4"}
		}
	}
	c.folder, w.Agent.FileSize = filepath.Join(w.plan.Folder, "scratch"), max(w.Agent.FileSize, local.MaxFileSize(limits))
	w.watcher = &local.Watcher{Limits: limits}
	return tier.Enforcer{Name: "a watcher", Missing: fmt.Errorf("%s, and %w", why, err), Fix: fix + ", or " + cure}
}

// tmpfsHoldsOverlays reports whether tmpfs has the attributes without which an
// overlay cannot remove a folder.
var tmpfsHoldsOverlays = sync.OnceValue(func() bool {
	file, err := unix.MemfdCreate("probe", unix.MFD_CLOEXEC)
	if err != nil {
		return false
	}
	defer unix.Close(file)
	return unix.Fsetxattr(file, "user.probe", []byte("y"), 0) == nil
})

func (w *wall) makeDisk() (err error) {
	// Room for what the launcher makes: a little, and a mask over the workspace.
	c, parent, spare := w.root.scratch, filepath.Dir(w.plan.Folder), int64(256+4*len(w.root.entries))
	if o := w.root.workspace; o != nil {
		spare += 2 * int64(len(o.hidden))
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	c.shape = disk.Shape{Dir: parent, Size: c.bytes + spare*disk.BlockSize, Inodes: c.inodes + spare}
	if c.disk, err = c.shape.Take(); err != nil {
		return err
	}
	return unix.Fchownat(c.disk.Mount, "", w.ids.lease.First, w.ids.lease.First, unix.AT_EMPTY_PATH)
}

// makeFolder makes a folder within the sandbox's own, for its account.
func (w *wall) makeFolder(dir string) error {
	w.hasFolder = true
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return w.own(dir)
}

func (w *wall) own(path string) error {
	if lease, account := w.ids.lease, w.ids.account; lease != nil {
		return os.Lchown(path, lease.First+account.UID, lease.First+account.GID)
	}
	return nil
}

// planOverlays describes the views of the image and the workspace.
func (w *wall) planOverlays() {
	lend := func(dir string) *entry { return &entry{Entry: image.Entry{Kind: image.BindDir, From: dir}} }
	if layers := w.plan.Image.Layers; layers != nil {
		w.root.image = &overlay{what: "mount the image", lower: lend(layers.Root), layers: layers.Names}
	}
	if folder := w.plan.Workspace; folder != nil {
		w.root.workspace = &overlay{what: "mount the workspace", lower: lend(folder.Dir), layers: []string{"."}, hidden: folder.Hidden()}
		w.root.workspace.modes = func(dir string) int {
			var stat unix.Stat_t
			_ = unix.Lstat(filepath.Join(folder.Dir, dir), &stat) // if it has gone, any mode will do
			return int(stat.Mode & 0o7777)
		}
	}
}

// lendWorkspace readies the workspace's folder or, where no overlay could show that
// as the account's own, a copy of it.
func (w *wall) lendWorkspace(l *lender) error {
	o, folder := w.root.workspace, w.plan.Workspace
	var top unix.Stat_t
	if err := unix.Stat(folder.Dir, &top); err != nil {
		return fmt.Errorf("workspace %s: %w", folder.Dir, err)
	}
	if scratch := w.root.scratch.folder; scratch != "" {
		if err := w.makeFolder(scratch); err != nil {
			return err
		}
	}
	// An overlay does not look into other filesystems, and cannot lie over its own changes.
	mounts, _ := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		inside, _ := filepath.Rel(folder.Dir, m.Mountpoint)
		return inside == "." || !filepath.IsLocal(inside), false
	})
	switch {
	case len(mounts) > 0, w.hasFolder && folder.HideHostPath(w.plan.Folder):
	case l != nil && l.lendAsOwner(o.lower) == nil:
		return nil
	case l == nil && int(top.Uid) == os.Geteuid() && int(top.Gid) == os.Getegid():
		return nil
	}
	private := filepath.Join(w.plan.Folder, contract.Workspace)
	o.lower, o.hidden = &entry{Entry: image.Entry{Kind: image.BindDir, From: private}}, nil
	if err := w.makeFolder(private); err != nil {
		return err
	}
	folder.HideHostPath(w.plan.Folder)
	made, err := folder.Copy(private, w.own)
	w.Facts().Copy.Folders = made.Folders
	return err
}

// removeStorage takes a last measurement first.
func (w *wall) removeStorage() error {
	if c := w.root.scratch; c != nil && c.disk != nil {
		c.disk.Close()
		c.disk = nil
	}
	if w.watcher != nil && w.watcher.Dir != "" {
		w.watcher.Measure()
		w.watcher.Dir = ""
	}
	if !w.hasFolder {
		return nil
	}
	err := owners.Remove(w.plan.Folder)
	w.hasFolder = err != nil
	return err
}
