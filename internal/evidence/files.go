//go:build linux

package evidence

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// copyRoot copies what has changed in the writable mounts beneath a path of the host.
func (c *copier) copyRoot(root string) error {
	top, err := os.OpenRoot(root)
	if err != nil {
		return err
	}
	defer top.Close()
	for _, mount := range c.report.Receipt.Mounts {
		if mount.Writable {
			c.places = append(c.places, path.Join(".", mount.Path))
		}
	}
	for i := 0; i < len(c.places) && err == nil; i++ {
		err = c.walk(top, c.places[i], c.places[i], nil)
	}
	return err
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
			target, _ := dir.Readlink(name) // only a link has one
			err = c.add(at, info, target, func() (fs.File, error) {
				if info.Size() > 4*512*statOf(info).Blocks+64<<10 {
					return nil, errors.New("it is mostly holes")
				}
				return dir.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
			})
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
