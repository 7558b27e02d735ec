//go:build linux

package microvm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/cache"
	"github.com/hotcell-sandbox/hotcell/internal/durable"
	"github.com/hotcell-sandbox/hotcell/internal/guest/boot"
	"github.com/hotcell-sandbox/hotcell/internal/image/layer"
	"github.com/hotcell-sandbox/hotcell/internal/linux/disk"
	"github.com/hotcell-sandbox/hotcell/internal/linux/erofs"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/stream"
	"github.com/hotcell-sandbox/hotcell/internal/workspace"
)

// create makes a file that a monitor's own id can read. The folders above it keep others out.
func create(name string, fill func(*os.File) error) error {
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(file.Chmod(0o644), fill(file), file.Close())
}

// imageFile is the disk's name in its entry of the cache, and sumFile has its SHA-256.
const imageFile, sumFile = "image.erofs", "sha256"

// imageDisk returns the image as one filesystem. A layer's name is a hash of it and of all beneath.
func (w *wall) imageDisk(ctx context.Context) (*cache.Entry, error) {
	layers, account := w.plan.Image.Layers, &w.plan.Image.Account
	var owner *erofs.Owner
	if layers.Owners.Kind == owners.Flat {
		owner = &erofs.Owner{UID: account.UID, GID: account.GID}
	}
	disks := w.cache
	disks.Dir = cmp.Or(w.plan.Cache, disks.Dir)
	return disks.Get(ctx, "image", []any{layers.Names, layers.Owners.Name(), owner, sumFile}, func(dir string) error {
		_, err := flattening.RunAsOwner(layers.Owners, flatten{layers.Root, layers.Names, owner, filepath.Join(dir, imageFile)}, nil)
		if err != nil {
			return fmt.Errorf("cannot make a disk of the image: %w", err)
		}
		made, err := os.Open(filepath.Join(dir, imageFile))
		if err != nil {
			return err
		}
		defer made.Close()
		hash := sha256.New()
		_, err = io.Copy(hash, made)
		return errors.Join(err, durable.Create(filepath.Join(dir, sumFile), fmt.Appendf(nil, "%x", hash.Sum(nil))))
	})
}

func (w *wall) sumImage(ctx context.Context) (string, error) {
	image, err := w.imageDisk(ctx)
	if err != nil {
		return "", err
	}
	defer image.Close()
	sum, err := os.ReadFile(filepath.Join(image.Dir, sumFile))
	return string(sum), err
}

type flatten struct {
	Root   string
	Layers []string
	// Owner, if set, is that of every file.
	Owner *erofs.Owner
	To    string
}

var flattening = owners.NewJob("flatten", func(job flatten, _ io.Reader) (struct{}, error) {
	var stack layer.Stack
	for _, name := range job.Layers {
		stack = append(stack, filepath.Join(job.Root, name))
	}
	return struct{}{}, create(job.To, func(file *os.File) error {
		out := erofs.NewWriter(file)
		err := stack.Walk(func(name string, info fs.FileInfo, content io.Reader) error {
			if job.Owner != nil {
				return out.Add(name, info, *job.Owner, content)
			}
			stat := info.Sys().(*syscall.Stat_t)
			return out.Add(name, info, erofs.Owner{UID: int(stat.Uid), GID: int(stat.Gid)}, content)
		})
		if err == nil {
			_, err = out.Finish()
		}
		return errors.Join(err, file.Sync())
	})
})

// lend copies the inputs and the workspace to a disk, as the account's, and adds them to the wake.
func (w *wall) lend(ctx context.Context, file *os.File, wake *boot.Wake) error {
	p, out := w.plan, erofs.NewWriter(file)
	beneath := func(top string) workspace.Visit {
		return func(name string, info fs.FileInfo, content io.Reader) error {
			if content != nil {
				content = stream.Cancelable(ctx, content)
			}
			return out.Add(filepath.Join(top, name), info, erofs.Owner{UID: p.Image.Account.UID, GID: p.Image.Account.GID}, content)
		}
	}
	if p.Workspace != nil {
		wake.Workspace = &boot.Entry{Path: []byte(contract.Workspace), Lent: "workspace"}
		p.Workspace.HideHostPath(p.Folder)
		copied, err := p.Workspace.Walk(beneath(wake.Workspace.Lent))
		if err != nil {
			return p.Workspace.CannotCopy(err)
		}
		w.Facts().Copy.Folders = copied.Folders
	}
	for i, in := range p.Inputs {
		e := boot.Entry{Path: []byte(in.Path), Mode: 0o444, Lent: strconv.Itoa(i), Owned: strings.HasPrefix(in.Path, p.Image.Dir+"/")}
		if in.Folder {
			e.Mode = fs.ModeDir | 0o755
		}
		// Without the wall's own folder, or the copy would take in itself.
		if err := workspace.WalkInput(ctx, in, beneath(e.Lent), p.Folder); err != nil {
			return fmt.Errorf("cannot copy the input %s: %w", in.Source, err)
		}
		wake.Entries = append(wake.Entries, e)
	}
	if size, err := out.Finish(); err != nil {
		return err
	} else if size > boot.LentSize {
		return fmt.Errorf("the inputs and the workspace come to over %d GiB: lend less, or use the gvisor tier", boot.LentSize>>30)
	}
	return file.Truncate(boot.LentSize)
}

func (w *wall) scratchPath() string { return filepath.Join(w.plan.Folder, "scratch.ext4") }

func (w *wall) lentPath() string { return filepath.Join(w.plan.Folder, "lent.erofs") }

// formatScratch leaves room for what the guest makes before the workload runs.
func formatScratch(name string, g *boot.Plan) error {
	const spareBytes, spareInodes = 16 << 20, 128
	return create(name, func(file *os.File) error {
		if err := disk.Format(file, g.Disk+spareBytes, g.Inodes+spareInodes+4*int64(len(g.Entries))); err != nil {
			return fmt.Errorf("cannot make the sandbox's disk, which takes e2fsprogs: %w", err)
		}
		return nil
	})
}
