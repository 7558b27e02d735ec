package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// copyDepth is deeper than a path can be.
const copyDepth = 2048

func (r *remote) copy() *cobra.Command {
	return &cobra.Command{
		Use:   "cp {PATH ID:PATH | ID:PATH PATH}",
		Short: "Copy a file or a folder into a sandbox, or out of it",
		Long: `Copy a file or a folder into a sandbox, or out of it. If the destination is a folder,
the copy goes inside. Links and special files are left out, and so is a .git within a
folder that comes out, since git on the host would run commands from it.`,
		Args: cobra.ExactArgs(2),
		RunE: r.with(func(ctx context.Context, _ *cobra.Command, client *hotcell.Client, args []string) error {
			fromID, from := splitPlace(args[0])
			toID, to := splitPlace(args[1])
			if (fromID == "") == (toID == "") {
				return errors.New("one of the two must be in a sandbox, and one not: write ID:PATH")
			}
			sandbox, err := client.Connect(ctx, fromID+toID, 0)
			if err != nil {
				return err
			} else if toID != "" {
				return copyIn(ctx, sandbox, from, to)
			}
			return copyOut(ctx, sandbox, from, to)
		}),
	}
}

func splitPlace(place string) (id, name string) {
	if id, name, found := strings.Cut(place, ":"); found && fleet.IsID(id) {
		return id, name
	}
	return "", place
}

func leaveOut(name string) { say(os.Stderr, "left out "+name) }

func copyIn(ctx context.Context, sandbox *hotcell.Sandbox, from, to string) error {
	if there, err := sandbox.Stat(ctx, to); err == nil && there.Mode.IsDir() {
		to = path.Join(there.Path, filepath.Base(from))
	} else if strings.HasSuffix(to, "/") {
		to = path.Join(to, filepath.Base(from))
	}
	from, err := filepath.EvalSymlinks(from)
	if err != nil {
		return err
	}
	var programs []string
	err = filepath.WalkDir(from, func(name string, entry fs.DirEntry, err error) error {
		beneath, _ := filepath.Rel(from, name) // the walk made it so
		switch inside := path.Join(to, beneath); {
		case err != nil:
			return err
		case entry.IsDir():
			return sandbox.MakeDir(ctx, inside)
		case !entry.Type().IsRegular():
			leaveOut(name)
			return nil
		default:
			file, err := os.Open(name) //nolint:gosec // The folder is the caller's own.
			if err != nil {
				return err
			}
			defer file.Close()
			if info, err := file.Stat(); err == nil && info.Mode()&0o100 != 0 {
				programs = append(programs, strings.TrimPrefix(inside, "~/"))
			}
			return sandbox.Upload(ctx, inside, file)
		}
	})
	// An upload has no mode.
	for some := range slices.Chunk(programs, 200) {
		exit, failure := sandbox.Exec(ctx, hotcell.Command{Argv: append([]string{"chmod", "+x", "--"}, some...), Dir: "~"})
		if failure != nil || exit.Code != 0 {
			return errors.Join(err, errors.New("the programs were copied, but chmod could not make them executable"), failure)
		}
	}
	return err
}

// copyOut takes every name from the sandbox to be hostile.
func copyOut(ctx context.Context, sandbox *hotcell.Sandbox, from, to string) error {
	top, err := sandbox.Stat(ctx, from)
	if err != nil {
		return err
	}
	if there, err := os.Stat(to); err == nil && there.IsDir() || strings.HasSuffix(to, "/") {
		to = filepath.Join(to, path.Base(path.Join("/", from)))
	}
	dir, name, all := filepath.Dir(to), filepath.Base(to), []hotcell.File{top}
	if top.Mode.IsDir() {
		dir, name = to, "."
		if all, err = sandbox.ListDir(ctx, from, copyDepth); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if name != "." {
		return fetch(ctx, sandbox, top, root, name)
	}
	return fetchAll(ctx, sandbox, all, top.Path, root)
}

func fetchAll(ctx context.Context, sandbox *hotcell.Sandbox, all []hotcell.File, top string, root *os.Root) error {
	// Only beneath a folder that is known to be one, so that no link here is followed.
	folders := map[string]bool{".": true}
	for _, file := range all {
		name, err := filepath.Rel(top, file.Path)
		switch {
		case err != nil || !filepath.IsLocal(name) || !folders[path.Dir(name)]:
		case wire.IsRepository(path.Base(name)) || !file.Mode.IsDir() && !file.Mode.IsRegular():
			leaveOut(file.Path)
		case file.Mode.IsDir():
			err := root.Mkdir(name, 0o777)
			if there, _ := root.Lstat(name); there == nil || !there.IsDir() {
				return fmt.Errorf("cannot make the folder %s: %w", filepath.Join(root.Name(), name), err)
			}
			folders[name] = true
		default:
			if err := fetch(ctx, sandbox, file, root, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// fetch renames the file into place, so that it comes whole.
func fetch(ctx context.Context, sandbox *hotcell.Sandbox, from hotcell.File, root *os.Root, name string) error {
	content, err := sandbox.Download(ctx, from.Path)
	if err != nil {
		return err
	}
	defer content.Close()
	partial, mode := ".hotcell-"+rand.Text(), 0o666|from.Mode&0o111
	if old, err := root.Lstat(name); err == nil && !old.Mode().IsRegular() {
		return fmt.Errorf("%s is there, and is not a regular file: remove it, or for a stream use `hotcell sandbox exec ID cat FILE`", filepath.Join(root.Name(), name))
	} else if err == nil {
		mode = old.Mode().Perm()
	}
	file, err := root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err = cmp.Or(err, file.Close()); err == nil {
		err = root.Rename(partial, name)
	}
	if err != nil {
		return errors.Join(err, root.Remove(partial))
	}
	return nil
}
