// Package patch turns what a sandbox says changed in its workspace into a patch
// that git applies to the folder that the workspace started from. It runs no git.
// The sandbox is hostile, and so may be whatever the folder holds.
package patch

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/patch/nofollow"
)

// The bounds on a list of changes.
const (
	MaxChanges = 2_000_000
	MaxDepth   = 128
)

// MaxApply is the size from which git apply refuses a patch.
const MaxApply = 1023 << 20

// MaxSkips bounds the skips that a summary names. One more may stand for the others.
const MaxSkips = 100

// A Kind is what a path is now.
type Kind uint8

// The kinds.
const (
	File Kind = iota
	Link
	Folder
	// Gone is deleted, or now something that git cannot hold, such as a FIFO.
	Gone
)

// A Change is one path of the workspace as it is at the end.
type Change struct {
	// Path is relative and slash-separated. A folder comes before what is in it.
	Path string
	Kind Kind
	// Size and Executable describe a File.
	Size       int64
	Executable bool
	// Target is where a Link points.
	Target string
	// Whole says that all that is now in a Folder is listed, at any depth, so what
	// the base has there besides is gone. The path "." may be such a folder.
	Whole bool
	// Same says that a File or Link is as in the base, and so need not be read.
	Same bool
}

// A Source is the sandbox. Nothing that it does is trusted.
type Source interface {
	// Read calls each, in order, with the content of each of the files.
	Read(paths []string, each func(path string, content io.Reader) error) error
}

// Options describe the base, and bound the work.
type Options struct {
	// Base is the folder that the workspace started from. It is only read.
	Base string
	// Hidden, unless nil, reports the paths that the sandbox never saw or that are
	// not its own. They and all beneath them are never read, and never in the patch.
	Hidden func(path string) bool
	// AllTracked says that the base is a fresh checkout, so git tracks all of it.
	AllTracked bool
	// Since, unless zero, is when the sandbox got a base that others may go on editing.
	Since time.Time
	// Inode is the one that the base then had. Folders, if the sandbox got a copy, has that of each folder.
	Inode   uint64
	Folders map[string]uint64
	// MaxBytes bounds the content that is read from the source, in all. If the
	// files are more than that, the largest are skipped.
	MaxBytes int64
	// TempDir is where a large file waits, nameless, until its hash is known. It
	// defaults to the system's.
	TempDir string
}

// A Summary says what a patch holds, and what it does not.
type Summary struct {
	// Files counts the paths that the patch changes.
	Files int
	// Bytes is the patch's size. It is written whole even if that reaches [MaxApply].
	Bytes   int64
	Skipped []Skip
	// Stale lists the first paths that it changes though the base's have changed since, and
	// AllStale counts them all.
	Stale    []string
	AllStale int
}

// A Skip is a change that was left out.
type Skip struct {
	Path, Reason string
	// Lost says that git would have kept it.
	Lost bool
}

// skip notes a change that is left out.
func (s *Summary) skip(path, reason string, lost bool) {
	switch {
	case len(s.Skipped) < MaxSkips:
		s.Skipped = append(s.Skipped, Skip{path, reason, lost})
	case len(s.Skipped) == MaxSkips:
		s.Skipped = append(s.Skipped, Skip{".", "more paths were left out than can be listed", lost})
	case lost:
		s.Skipped[MaxSkips].Lost = true
	}
}

// A job is the state of one call of Write.
type job struct {
	Options
	Summary
	ctx     context.Context
	source  Source
	base    *nofollow.Tree
	repo    *repository
	ignores ignores
	final   finalIndex
	edits   []edit
}

// Write writes the patch to out. After an error, what was written is of no use.
func Write(ctx context.Context, out io.Writer, changes []Change, source Source, options Options) (Summary, error) {
	root, err := buildTree(ctx, changes)
	if err != nil {
		return Summary{}, err
	}
	if options.Hidden == nil {
		options.Hidden = func(string) bool { return false }
	}
	j := &job{Options: options, ctx: ctx, source: source}
	if j.base, err = nofollow.Open(j.Base); err != nil {
		return Summary{}, fmt.Errorf("cannot read the folder that the workspace started from: %w", err)
	}
	defer j.base.Close()
	if j.repo, err = findRepository(j.Base, j.Hidden); err != nil {
		return Summary{}, fmt.Errorf("cannot look for a repository around %s: %w", j.Base, err)
	}
	defer j.repo.host.Close()

	outer := j.outerScope()
	if err := j.settleScopes(root, outer); err != nil {
		return j.Summary, err
	}
	if err := j.plan(root, outer); err != nil {
		return j.Summary, err
	}
	err = j.emit(out)
	return j.Summary, err
}
