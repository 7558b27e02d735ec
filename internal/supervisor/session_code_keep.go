package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// MaxKept is how many times a session may add an artifact before its end. Together they may
// be as large as its limit on disk, which also bounds its exports.
const MaxKept = 1000

// maxKeptDownload is the largest file that is kept just because it was downloaded.
const maxKeptDownload = 64 << 20

// A shelf is what a session has put in the artifact store while it runs.
type shelf struct {
	// keeping is held to write to the store, and guards the rest.
	keeping sync.Mutex
	kept    []artifact.Item
	// added is when the last was kept, from which they all last.
	added time.Time
	// adds and bytes count those that have since been replaced too, and bytes the copies being made.
	adds   int
	bytes  int64
	closed bool
	// unkept counts those that could not be kept with nobody to tell, and whyUnkept is of the first.
	unkept    int
	whyUnkept string
}

// Keep puts a file that has been taken out of the sandbox in the artifact store, in place of
// any that was kept under the same path.
func (s *Session) Keep(ctx context.Context, path string, content io.ReadSeeker) (artifact.Item, error) {
	trail := s.b.trail.For(ctx)
	if err := trail.Ready(ctx); err != nil {
		return artifact.Item{}, err
	}
	return s.keep(trail, artifact.File, path, content)
}

func (s *Session) keep(trail audit.Trail, kind artifact.Kind, path string, content io.ReadSeeker) (artifact.Item, error) {
	var tally audit.Tally
	if _, err := content.Seek(0, io.SeekStart); err != nil {
		return artifact.Item{}, err
	} else if _, err := io.Copy(&tally, content); err != nil {
		return artifact.Item{}, err
	}
	sum := tally.Content()
	item := artifact.Item{Kind: kind, Path: path, Size: sum.Size, SHA256: sum.SHA256}

	s.keeping.Lock()
	defer s.keeping.Unlock()
	if s.dropExpired(); !s.closed && slices.Contains(s.kept, item) {
		return item, nil
	} else if err := s.checkShelf(item.Size); err != nil {
		return item, err
	}
	now := time.Now()
	err := s.b.addArtifacts(context.Background(), []artifact.Item{item}, func(artifact.Item) (io.ReadCloser, error) {
		_, err := content.Seek(0, io.SeekStart)
		return io.NopCloser(content), err
	})
	if err != nil {
		return item, err
	}
	s.adds, s.bytes, s.added = s.adds+1, s.bytes+item.Size, now
	s.kept = append(slices.DeleteFunc(s.kept, item.Replaces), item)
	trail.Record(audit.Event{Kind: audit.KindArtifact, Action: string(kind), Subject: path, Size: &item.Size, SHA256: item.SHA256})
	return item, nil
}

// dropExpired is for a session that outlasts its retention.
func (s *Session) dropExpired() {
	if time.Since(s.added) >= time.Duration(s.b.contract.Retention) {
		s.kept = nil
	}
}

// checkShelf returns why there is no room for one more artifact, if there is none.
func (s *Session) checkShelf(size int64) error {
	switch {
	case s.closed:
		return ErrGone
	case s.adds >= MaxKept:
		return fmt.Errorf("a sandbox may keep %d artifacts before its end: export the rest", MaxKept)
	case s.limits.Disk > 0 && s.bytes+size > int64(s.limits.Disk):
		return fmt.Errorf("a sandbox's artifacts may be as large as its disk, which is %s", s.limits.Text(contract.LimitDisk))
	}
	return nil
}

// noteUnkept leaves word of a failure, if it is one, in the session's log and its receipt. The
// caller has the content all the same.
func (s *Session) noteUnkept(path string, err error) {
	if err == nil || errors.Is(err, ErrGone) {
		return
	}
	why := fmt.Sprintf("%.200q: %.500v", path, err)
	s.note(Warn, "the artifact store does not have %s", why)
	s.keeping.Lock()
	defer s.keeping.Unlock()
	s.unkept, s.whyUnkept = s.unkept+1, cmp.Or(s.whyUnkept, why)
}

func (s *Session) closeShelf() {
	s.keeping.Lock()
	defer s.keeping.Unlock()
	s.closed = true
	s.dropExpired()
	for _, item := range s.kept {
		s.b.receipt.Artifacts = append(s.b.receipt.Artifacts, receipt.File{Path: item.Path, Size: item.Size, SHA256: item.SHA256})
	}
	if s.unkept > 0 {
		s.b.say("the artifact store lacks %d of the results and downloads, such as %s", s.unkept, s.whyUnkept)
	}
}

// A keptDownload copies a file as it is downloaded, and keeps it if it is read whole.
type keptDownload struct {
	io.ReadCloser
	s     *Session
	trail audit.Trail
	path  string
	size  int64
	// copy is nil once it is kept or given up on.
	mu     sync.Mutex
	copy   *os.File
	copied int64
}

// keepDownload has a file kept as it is read, if the session has run a cell. A server that
// is only used for commands stores nothing that was not named for export.
func (s *Session) keepDownload(ctx context.Context, path string, size int64, content io.ReadCloser) io.ReadCloser {
	s.mu.Lock()
	wanted := s.ranCell && size > 0 && size <= maxKeptDownload
	s.mu.Unlock()
	if !wanted {
		return content
	}
	file, err := s.reserve(size)
	if s.noteUnkept(path, err); err != nil {
		return content
	}
	return &keptDownload{ReadCloser: content, s: s, trail: s.b.trail.For(ctx), path: path, size: size, copy: file}
}

// reserve returns a file with no name, whose size counts toward the shelf's.
func (s *Session) reserve(size int64) (*os.File, error) {
	s.keeping.Lock()
	defer s.keeping.Unlock()
	if err := s.checkShelf(size); err != nil {
		return nil, err
	} else if err := os.MkdirAll(s.b.state.Artifacts(), 0o700); err != nil {
		return nil, err
	}
	file, err := hostfs.Nameless(s.b.state.Artifacts(), "download-")
	if err != nil {
		return nil, err
	}
	s.bytes += size
	return file, nil
}

func (d *keptDownload) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.copy == nil {
		return n, err
	}
	// Of a file that is growing, what it had at the start.
	written, unkept := d.copy.Write(p[:min(int64(n), d.size-d.copied)])
	if d.copied += int64(written); unkept != nil || d.copied == d.size {
		file := d.release()
		defer file.Close()
		if unkept == nil {
			_, unkept = d.s.keep(d.trail, artifact.File, d.path, file)
		}
		d.s.noteUnkept(d.path, unkept)
	}
	return n, err
}

func (d *keptDownload) release() (file *os.File) {
	d.s.keeping.Lock()
	defer d.s.keeping.Unlock()
	d.s.bytes -= d.size
	file, d.copy = d.copy, nil
	return file
}

func (d *keptDownload) Close() error {
	err := d.ReadCloser.Close()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.copy != nil {
		_ = d.release().Close() // it is not wanted
	}
	return err
}
