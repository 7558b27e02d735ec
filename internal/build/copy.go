//go:build linux

package build

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/image/store"
)

var errChanged = errors.New("its files changed while they were read: build again")

// copy rewrites an archive as a layer. Nothing of it is unpacked here.
func (j *job) copy(ctx context.Context, step *Step, files *listing, change *store.Change) error {
	v, err := j.view(ctx)
	if err != nil {
		return err
	}
	dest, owner, from := step.Args[1], step.arg(2), j.image.WorkDir
	if !j.recipe.Dockerfile {
		owner = cmp.Or(owner, j.image.User)
		if who, err := v.find(j.image.User); err == nil {
			from = cmp.Or(from, who.Home)
		}
	}
	who, err := v.find(owner)
	if err != nil {
		return err
	}
	items := files.items
	if len(items) == 0 {
		items = []item{{Folder: true}}
	}
	dest = absolute(from, dest)
	placed, err := v.place(dest, items)
	if err != nil {
		return err
	}
	mode, _ := parseMode(step.arg(3)) // it has been checked

	change.Layer = func(w io.Writer) error {
		archive, next, places := tar.NewWriter(w), 0, map[string]string{}
		if err := writeFolders(archive, placed.New, who.Uid, who.Gid); err != nil {
			return err
		}
		digest, err := j.walk(ctx, step, func(h *tar.Header, content io.Reader) error {
			if _, ok := files.target(h); !ok {
				return nil
			} else if next++; next > len(files.items) {
				return errChanged
			}
			at := placed.Paths[next-1]
			switch h.Typeflag {
			case tar.TypeDir:
				// Docker gives a folder that is there the source's owner and mode. At E2B that would be a user's /etc.
				if _, isNew := slices.BinarySearch(placed.New, at); !isNew && !j.recipe.Dockerfile {
					return nil
				}
			case tar.TypeLink:
				if h.Linkname = places[h.Linkname]; h.Linkname == "" {
					return fmt.Errorf("%.200q is a hard link to a file that is not copied", h.Name)
				}
			default:
				places[h.Name] = string(at)
			}
			if h.Name, h.Uid, h.Gid = string(at), who.Uid, who.Gid; mode >= 0 {
				h.Mode = mode
			}
			if err := archive.WriteHeader(h); err != nil {
				return err
			}
			_, err := io.Copy(archive, content)
			return err
		})
		if err == nil && digest != files.digest {
			return errChanged
		}
		return cmp.Or(err, archive.Close())
	}
	return nil
}

// setWorkDir makes what is missing of the folder, for the image's user.
func (j *job) setWorkDir(ctx context.Context, dir string, change *store.Change) error {
	v, err := j.view(ctx)
	if err != nil {
		return err
	}
	change.WorkDir = absolute(j.image.WorkDir, dir)
	placed, err := v.place(change.WorkDir, []item{{Folder: true}})
	if err != nil || len(placed.New) == 0 {
		return err
	}
	who, err := v.find(j.image.User)
	if err != nil {
		return err
	}
	change.Layer = func(w io.Writer) error {
		archive := tar.NewWriter(w)
		return cmp.Or(writeFolders(archive, placed.New, who.Uid, who.Gid), archive.Close())
	}
	return nil
}

func absolute(from, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", from, name)
}

// writeFolders gives them no time, so that the same step makes the same image again.
func writeFolders(archive *tar.Writer, folders []rawPath, uid, gid int) error {
	for _, name := range folders {
		if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: string(name), Mode: 0o755, Uid: uid, Gid: gid}); err != nil {
			return err
		}
	}
	return nil
}
