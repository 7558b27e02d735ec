//go:build linux

package evidence

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
)

const (
	maxDepth = 100
	// spareDisk is left free on the host, so that the log can go on.
	spareDisk = 128 << 20
)

// A copier puts the files that a sandbox has written into an archive.
type copier struct {
	report  *Report
	file    *os.File
	archive *tar.Writer
	since   time.Time
	// places are the writable mounts, each of which is walked by itself.
	places []string
	// room is how much more may be copied. Hard links could make that any amount.
	room int64
}

func keepFiles(name string, r *Report, root string, since time.Time) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	top, err := os.OpenRoot(root)
	if err != nil {
		return err
	}
	defer top.Close()
	var tally audit.Tally
	c := &copier{report: r, file: file, archive: tar.NewWriter(io.MultiWriter(file, &tally)), since: since, room: 2 * int64(r.Receipt.Contract.Limits.Disk)}
	for _, mount := range r.Receipt.Mounts {
		if mount.Writable {
			c.places = append(c.places, path.Join(".", mount.Path))
		}
	}
	for i := 0; i < len(c.places) && err == nil; i++ {
		err = c.walk(top, c.places[i], c.places[i], nil)
	}
	err = errors.Join(err, c.archive.Close(), file.Sync())
	r.Files = tally.Content()
	return err
}

func (c *copier) leaveOut(at string, why any) {
	if len(c.report.Problems) < mostProblems {
		c.report.Problems = append(c.report.Problems, fmt.Sprintf("left out %.300q: %.300v", at, why))
	}
}

// walk copies the folder name of parent, whose path is at. It follows no link and enters no
// other mount. An error is the archive's.
func (c *copier) walk(parent *os.Root, name, at string, above *syscall.Stat_t) error {
	dir, err := parent.OpenRoot(name)
	if err != nil {
		c.leaveOut(at, err)
		return nil
	}
	defer dir.Close()
	own, err := dir.Stat(".")
	if err != nil || above != nil && statOf(own).Dev != above.Dev {
		return nil // it is a mount of the host's
	}
	entries, err := fs.ReadDir(dir.FS(), ".")
	if err != nil {
		c.leaveOut(at, err)
	}
	for _, entry := range entries {
		name, at := entry.Name(), path.Join(at, entry.Name())
		info, err := dir.Lstat(name)
		if err != nil {
			c.leaveOut(at, err)
			continue
		}
		// Unlike the other times, this one cannot be set.
		if !time.Unix(statOf(info).Ctim.Unix()).Before(c.since) && !slices.Contains(c.places, at) {
			err = c.add(dir, name, at, info)
		}
		switch {
		case err != nil, !info.IsDir(), slices.Contains(c.places, at):
		case strings.Count(at, "/") >= maxDepth:
			c.leaveOut(at, "it nests too deep")
		default:
			err = c.walk(dir, name, at, statOf(own))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func statOf(info fs.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }

func (c *copier) add(dir *os.Root, name, at string, info fs.FileInfo) error {
	target, _ := dir.Readlink(name) // only a link has one
	header, err := tar.FileInfoHeader(nameless{info}, target)
	var content *os.File
	if err == nil && info.Mode().IsRegular() {
		if err = c.admit(info); err == nil {
			content, err = dir.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
		}
	}
	if err != nil {
		c.leaveOut(at, err)
		return nil
	}
	// Whoever unpacks this as root must not get a program that is setuid.
	header.Name, header.Mode, header.Format = at, header.Mode&0o777, tar.FormatGNU
	if err = c.archive.WriteHeader(header); content != nil {
		defer content.Close()
		if err == nil {
			_, err = io.CopyN(c.archive, content, header.Size)
		}
	}
	return err
}

func (c *copier) admit(info fs.FileInfo) error {
	var host unix.Statfs_t
	switch size := info.Size(); {
	case size > 4*512*statOf(info).Blocks+64<<10:
		return errors.New("it is mostly holes")
	case size > c.room:
		return errors.New("the files come to twice the disk limit")
	case unix.Fstatfs(int(c.file.Fd()), &host) != nil || int64(host.Bavail)*host.Bsize-size < spareDisk:
		return errors.New("the host's disk is nearly full")
	default:
		c.room -= size
		return nil
	}
}

// nameless keeps package tar from looking up each owner among the host's accounts.
type nameless struct{ fs.FileInfo }

func (nameless) Uname() (string, error) { return "", nil }
func (nameless) Gname() (string, error) { return "", nil }
