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

// change records an operation, which first waits for the log. One that gives up there leaves
// no event, or a caller could outrun its pace by not waiting.
func (f *Files) change(ctx context.Context, e audit.Event, do func() (*helper.Entry, error)) (*helper.Entry, error) {
	if err := f.session.b.trail.Ready(ctx); err != nil {
		return nil, err
	}
	entry, err := do()
	return entry, f.record(ctx, e, nil, err)
}

// MakeDir is that of [files.Client].
func (f *Files) MakeDir(ctx context.Context, path string) (*helper.Entry, error) {
	return f.change(ctx, audit.Event{Action: "mkdir", Subject: path}, func() (*helper.Entry, error) { return f.Client.MakeDir(ctx, path) })
}

// Move is that of [files.Client].
func (f *Files) Move(ctx context.Context, from, to string) (*helper.Entry, error) {
	return f.change(ctx, audit.Event{Action: "move", Subject: from, To: to}, func() (*helper.Entry, error) { return f.Client.Move(ctx, from, to) })
}

// Remove is that of [files.Client].
func (f *Files) Remove(ctx context.Context, path string) error {
	_, err := f.change(ctx, audit.Event{Action: "remove", Subject: path}, func() (*helper.Entry, error) { return nil, f.Client.Remove(ctx, path) })
	return err
}

// Read is that of [files.Client].
func (f *Files) Read(ctx context.Context, path string, offset int64) (*helper.Entry, *Download, error) {
	if err := f.session.b.trail.Ready(ctx); err != nil {
		return nil, nil, err
	}
	e := audit.Event{Action: "download", Subject: path, Offset: offset}
	entry, content, err := f.Client.Read(ctx, path, offset)
	if err != nil {
		return nil, nil, f.record(ctx, e, nil, err)
	}
	if offset == 0 {
		content = f.session.keepDownload(ctx, path, entry.Size, content)
	}
	d := &Download{content: content}
	d.end = func(failure error) (err error) {
		d.once.Do(func() { err = f.record(ctx, e, &d.tally, failure) })
		return err
	}
	return entry, d, nil
}

// A Download is recorded at its end, or when it is closed, unless none of it was read.
type Download struct {
	// Length, if it is set before a read, is how much is wanted. The last of that is
	// returned only once it has been recorded.
	Length int64

	content io.ReadCloser
	read    int64
	tally   audit.Tally
	once    sync.Once
	end     func(failure error) error
}

func (d *Download) Read(p []byte) (int, error) {
	n, err := io.TeeReader(d.content, &d.tally).Read(p)
	if d.read += int64(n); errors.Is(err, io.EOF) || d.Length > 0 && d.read >= d.Length {
		if unrecorded := d.end(nil); unrecorded != nil {
			return 0, unrecorded
		}
	} else if err != nil {
		_ = d.end(err) // it returns the same
	}
	return n, err
}

// Close ends the helper.
func (d *Download) Close() error {
	if d.read > 0 {
		_ = d.end(errors.New("it was not read to its end")) // the log tries again
	}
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
