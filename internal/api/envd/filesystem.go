//go:build linux

package envd

import (
	"context"
	"io/fs"
	"path"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hotcell-sandbox/hotcell/internal/api/envd/proto/filesystem"
	"github.com/hotcell-sandbox/hotcell/internal/guest/files/helper"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

const maxPath = 4095

// fileService is the filesystem service.
type fileService struct {
	mu       sync.Mutex
	watchers map[string]*watcher
}

// onFiles does something as the call's user. It first makes paths absolute.
func onFiles(ctx context.Context, do func(*supervisor.Files) error, paths ...*string) error {
	c := callOf(ctx)
	user, err := c.user()
	if err != nil {
		return c.fail(err)
	}
	for _, name := range paths {
		if *name = c.Path(user, *name); len(*name) > maxPath {
			return invalid("a path may have %d bytes", maxPath)
		}
	}
	return c.fail(do(c.Files(user)))
}

func describing(ctx context.Context, do func(*supervisor.Files) (*helper.Entry, error), paths ...*string) (*filesystem.EntryReply, error) {
	reply := new(filesystem.EntryReply)
	return reply, onFiles(ctx, func(client *supervisor.Files) error {
		entry, err := do(client)
		reply.Entry = entryOf(entry)
		return err
	}, paths...)
}

func entryOf(e *helper.Entry) *filesystem.Entry {
	if e == nil {
		return nil
	}
	const year9999 = 253402300799e6 // after which a timestamp cannot be sent
	entry := &filesystem.Entry{
		Name: path.Base(e.Path), Path: e.Path, Size: e.Size, Mode: uint32(e.Mode.Perm()), Permissions: e.Mode.String(),
		Owner: e.Owner, Group: e.Group, ModifiedTime: timestamppb.New(time.UnixMicro(min(max(e.Modified, 0), year9999))), Metadata: e.Metadata,
	}
	switch {
	case e.Mode.IsDir():
		entry.Type = filesystem.FileType_FILE_TYPE_DIRECTORY
	case e.Mode&fs.ModeSymlink != 0: // it leads nowhere
		entry.Type = filesystem.FileType_FILE_TYPE_SYMLINK
	case e.Mode.IsRegular():
		entry.Type = filesystem.FileType_FILE_TYPE_FILE
	}
	if e.Target != "" {
		entry.SymlinkTarget = &e.Target
	}
	return entry
}

func (*fileService) Stat(ctx context.Context, r *filesystem.PathRequest) (*filesystem.EntryReply, error) {
	return describing(ctx, func(client *supervisor.Files) (*helper.Entry, error) { return client.Stat(ctx, r.GetPath()) }, &r.Path)
}

func (*fileService) MakeDir(ctx context.Context, r *filesystem.PathRequest) (*filesystem.EntryReply, error) {
	return describing(ctx, func(client *supervisor.Files) (*helper.Entry, error) { return client.MakeDir(ctx, r.GetPath()) }, &r.Path)
}

func (*fileService) Move(ctx context.Context, r *filesystem.MoveRequest) (*filesystem.EntryReply, error) {
	if r.GetSource() == "" || r.GetDestination() == "" {
		return nil, invalid("a move needs a source and a destination")
	}
	return describing(ctx, func(client *supervisor.Files) (*helper.Entry, error) {
		return client.Move(ctx, r.GetSource(), r.GetDestination())
	}, &r.Source, &r.Destination)
}

func (*fileService) Remove(ctx context.Context, r *filesystem.PathRequest) (*filesystem.Empty, error) {
	// It would stand for the whole working directory.
	if r.GetPath() == "" {
		return nil, invalid("there is no path: name what to remove")
	}
	return &filesystem.Empty{}, onFiles(ctx, func(client *supervisor.Files) error { return client.Remove(ctx, r.GetPath()) }, &r.Path)
}

func (*fileService) ListDir(ctx context.Context, r *filesystem.ListRequest) (*filesystem.Listing, error) {
	listing := new(filesystem.Listing)
	return listing, onFiles(ctx, func(client *supervisor.Files) error {
		entries, err := client.List(ctx, r.GetPath(), int(r.GetDepth()))
		for _, e := range entries {
			listing.Entries = append(listing.Entries, entryOf(e))
		}
		return err
	}, &r.Path)
}
