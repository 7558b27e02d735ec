package evidence

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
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

// keepFiles writes the archive of what a sandbox has written.
func keepFiles(name string, r *Report, held tier.Held, since time.Time) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	var tally audit.Tally
	out := io.MultiWriter(file, &tally)
	c := &copier{report: r, file: file, archive: tar.NewWriter(out), since: since, room: 2 * int64(r.Receipt.Contract.Limits.Disk)}
	switch {
	case held.Root != "":
		err = c.copyRoot(held.Root)
	case held.Files != nil:
		err = c.copyFiles(held.Files)
	case held.Disk != nil:
		err = c.copyDisk(out, held.Disk)
	default:
		err = errors.New("the tier gives the host no view of them")
	}
	err = errors.Join(err, c.archive.Close(), file.Sync())
	r.Files = tally.Content()
	return err
}

// copyFiles copies all of a filesystem that is in hotcell's own memory.
func (c *copier) copyFiles(files fs.FS) error {
	return fs.WalkDir(files, ".", func(at string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		switch {
		case err != nil:
			c.leaveOut(at, err)
		case info.IsDir() && strings.Count(at, "/") >= maxDepth:
			c.leaveOut(at, "it nests too deep")
			return fs.SkipDir
		case at != ".":
			target, _ := fs.ReadLink(files, at) // only a link has one
			return c.add(at, info, target, func() (fs.File, error) { return files.Open(at) })
		}
		return nil
	})
}

func (c *copier) leaveOut(at string, why any) {
	if len(c.report.Problems) < mostProblems {
		c.report.Problems = append(c.report.Problems, fmt.Sprintf("left out %.300q: %.300v", at, why))
	}
}

func (c *copier) add(at string, info fs.FileInfo, target string, open func() (fs.File, error)) error {
	header, err := tar.FileInfoHeader(nameless{info}, target)
	var content fs.File
	if err == nil && info.Mode().IsRegular() {
		if content, err = open(); err == nil {
			defer content.Close()
			err = c.admit(info)
		}
	}
	if err != nil {
		c.leaveOut(at, err)
		return nil
	}
	// Whoever unpacks this as root must not get a program that is setuid.
	header.Name, header.Mode, header.Format = at, header.Mode&0o777, tar.FormatGNU
	if err = c.archive.WriteHeader(header); err == nil && content != nil {
		_, err = io.CopyN(c.archive, content, header.Size)
	}
	return err
}

func (c *copier) admit(info fs.FileInfo) error {
	if info.Size() > c.room {
		return errors.New("the files come to twice the disk limit")
	} else if err := c.hostHasRoom(info.Size()); err != nil {
		return err
	}
	c.room -= info.Size()
	return nil
}

func (c *copier) hostHasRoom(size int64) error {
	if host, unknown := hostfs.DiskOf(filepath.Dir(c.file.Name())); unknown != nil || host.Free-size < spareDisk {
		return errors.New("the host's disk is nearly full")
	}
	return nil
}

// nameless keeps package tar from looking up each owner among the host's accounts.
type nameless struct{ fs.FileInfo }

func (nameless) Uname() (string, error) { return "", nil }
func (nameless) Gname() (string, error) { return "", nil }
