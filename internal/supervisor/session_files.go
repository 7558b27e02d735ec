//go:build linux

package supervisor

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/guest/files"
	"github.com/hotcell-sandbox/hotcell/internal/guest/files/helper"
)

// Files is a client for a sandbox's files, which records each transfer and change.
type Files struct {
	*files.Client
	session *Session
	user    string
}

// Files returns one that acts as a user.
func (s *Session) Files(user contract.User) *Files {
	return &Files{s.fileClient(user), s, s.account(user).Name}
}

// record returns once an operation is in the log, with its failure if it had one.
func (f *Files) record(ctx context.Context, e audit.Event, content *audit.Tally, failure error) error {
	if e.Kind, e.User = audit.KindFile, f.user; failure != nil {
		e.Reason = failure.Error()
	}
	if content != nil {
		c := content.Content()
		e.Size, e.SHA256 = &c.Size, c.SHA256
	}
	return cmp.Or(failure, f.session.b.trail.For(ctx).Commit(e))
}

// MakeDir is that of [files.Client].
func (f *Files) MakeDir(ctx context.Context, path string) (*helper.Entry, error) {
	entry, err := f.Client.MakeDir(ctx, path)
	return entry, f.record(ctx, audit.Event{Action: "mkdir", Subject: path}, nil, err)
}

// Move is that of [files.Client].
func (f *Files) Move(ctx context.Context, from, to string) (*helper.Entry, error) {
	entry, err := f.Client.Move(ctx, from, to)
	return entry, f.record(ctx, audit.Event{Action: "move", Subject: from, To: to}, nil, err)
}

// Remove is that of [files.Client].
func (f *Files) Remove(ctx context.Context, path string) error {
	return f.record(ctx, audit.Event{Action: "remove", Subject: path}, nil, f.Client.Remove(ctx, path))
}

// Read is that of [files.Client]. The download is recorded at its end, or when it is closed.
func (f *Files) Read(ctx context.Context, path string, offset int64) (*helper.Entry, io.ReadCloser, error) {
	e := audit.Event{Action: "download", Subject: path, Offset: offset}
	entry, content, err := f.Client.Read(ctx, path, offset)
	if err != nil {
		return nil, nil, f.record(ctx, e, nil, err)
	}
	d := &download{content: content}
	d.end = func(failure error) (err error) {
		d.once.Do(func() { err = f.record(ctx, e, &d.tally, failure) })
		return err
	}
	return entry, d, nil
}

type download struct {
	content io.ReadCloser
	tally   audit.Tally
	once    sync.Once
	end     func(failure error) error
}

func (d *download) Read(p []byte) (int, error) {
	n, err := io.TeeReader(d.content, &d.tally).Read(p)
	if errors.Is(err, io.EOF) {
		err = cmp.Or(d.end(nil), err)
	} else if err != nil {
		_ = d.end(err) // it returns the same
	}
	return n, err
}

func (d *download) Close() error {
	_ = d.end(errors.New("it was not read to its end")) // the log tries again
	return d.content.Close()
}

// An Upload is a helper that writes files, one after another.
type Upload struct {
	io.Closer
	// Write is that of [files.Call].
	Write func(path string, metadata map[string]string, content io.Reader) (*helper.Entry, error)
}

// Begin starts an upload.
func (f *Files) Begin(ctx context.Context) (*Upload, error) {
	call, err := f.Client.Begin(ctx)
	if err != nil {
		return nil, err
	}
	return &Upload{call, func(path string, metadata map[string]string, content io.Reader) (*helper.Entry, error) {
		if err := f.session.b.trail.Ready(ctx); err != nil {
			return nil, err
		}
		var tally audit.Tally
		entry, err := call.Write(path, metadata, io.TeeReader(content, &tally))
		return entry, f.record(ctx, audit.Event{Action: "upload", Subject: path}, &tally, err)
	}}, nil
}
