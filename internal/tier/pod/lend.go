//go:build linux

package pod

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/guest/bundle"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/input"
	"github.com/hotcell-sandbox/hotcell/internal/tier/pod/inside"
	"github.com/hotcell-sandbox/hotcell/internal/workspace"
)

// A loan is an input, or else a file of hotcell's own with the given content.
type loan struct {
	path    string
	input   *input.Input
	content string
}

func (w *wall) planLoans() error {
	taken := append(w.writable(), inside.OwnDir, inside.ScratchDir)
	for _, e := range w.plan.Image.Entries {
		w.lent, taken = append(w.lent, loan{path: e.Path, content: e.From}), append(taken, e.Path)
	}
	for _, in := range w.plan.Inputs {
		covers := slices.ContainsFunc(taken, func(own string) bool { return image.Within(own, in.Path) })
		if covers || image.Within(in.Path, inside.OwnDir) || image.Within(in.Path, inside.ScratchDir) {
			return fmt.Errorf("a pod has a mount of its own at or beneath %s: choose another destination for the input", in.Path)
		}
		w.lent = append(w.lent, loan{path: in.Path, input: in})
	}
	return nil
}

// folders lists the writable ones, and those within them that lead to an input.
func (w *wall) folders() []string {
	all := w.writable()
	for _, in := range w.plan.Inputs {
		if slices.ContainsFunc(w.writable(), func(dir string) bool { return image.Within(in.Path, dir) }) {
			all = append(all, path.Dir(in.Path))
		}
	}
	return all
}

// weighInputs returns about how much of a disk their copies will take.
func (w *wall) weighInputs(ctx context.Context) (size int64, _ error) {
	for _, in := range w.plan.Inputs {
		var more int64
		info, err := os.Lstat(in.Source)
		if err == nil && in.Folder {
			var folder *workspace.Folder
			if folder, err = workspace.Inspect(ctx, in.Source, nil); err == nil {
				more, err = weigh(folder)
			}
		}
		if err != nil {
			return 0, fmt.Errorf("cannot copy %s to the pod: %w", in.Path, err)
		}
		size += info.Size() + more
	}
	return size, nil
}

// weigh does so for a folder, which may be nil.
func weigh(folder *workspace.Folder) (size int64, err error) {
	if folder != nil {
		const block = 4096
		if _, err = folder.Walk(func(_ string, info fs.FileInfo, _ io.Reader) error { size += info.Size() + block; return nil }); err != nil {
			return 0, folder.CannotCopy(err)
		}
	}
	return size, nil
}

// lend sends one bundle with the loans and the workspace.
func (w *wall) lend(ctx context.Context, to io.Writer) (err error) {
	out := packer{bufio.NewWriterSize(to, 128<<10)}
	if err := wire.Write(out, bundle.Item{Name: []byte(inside.LentFolder), Kind: bundle.Folder, Mode: 0o755}); err != nil {
		return err
	}
	for i, l := range w.lent {
		if err := out.loan(ctx, strconv.Itoa(i), l); err != nil {
			return fmt.Errorf("cannot copy %s to the pod: %w", l.path, err)
		}
	}
	if folder := w.plan.Workspace; folder != nil {
		if w.facts.Copy, err = folder.Walk(out.tree(wire.WorkspaceArea, 0)); err != nil {
			return folder.CannotCopy(err)
		}
	}
	return cmp.Or(wire.Write(out, bundle.Item{Kind: bundle.End}), out.Flush())
}

type packer struct{ *bufio.Writer }

func (p packer) loan(ctx context.Context, name string, l loan) error {
	if l.input == nil {
		item := bundle.Item{Depth: 1, Name: []byte(name), Kind: bundle.File, Mode: 0o644, Size: int64(len(l.content))}
		return cmp.Or(wire.Write(p, item), bundle.WriteContent(p, []byte(l.content)))
	}
	return workspace.WalkInput(ctx, l.input, p.tree(name, 1))
}

// tree writes what a walk visits, with its top under a name at a depth.
func (p packer) tree(top string, depth int) workspace.Visit {
	return func(name string, info fs.FileInfo, content io.Reader) error {
		item := bundle.Item{Depth: depth, Name: []byte(top), Mode: uint32(info.Mode().Perm()), Modified: info.ModTime().UnixNano()}
		if name != "." {
			item.Depth, item.Name = depth+1+strings.Count(name, "/"), []byte(path.Base(name))
		}
		switch content := content.(type) {
		case nil:
			item.Kind, item.Mode = bundle.Folder, item.Mode|0o700
		case *io.LimitedReader:
			item.Kind, item.Mode, item.Size = bundle.File, item.Mode|0o400, content.N
			return cmp.Or(wire.Write(p, item), bundle.WriteSparse(p, content.R.(*os.File), item.Size))
		default:
			item.Kind = bundle.Link
			item.Target, _ = io.ReadAll(content) // it is a string
		}
		return wire.Write(p, item)
	}
}
