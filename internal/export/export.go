// Package export receives a sandbox's declared results into a host folder. The
// sender is hostile, so every name, count and size is checked here again.
package export

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// The bounds on one run's exports. Their total size is bounded by its disk limit.
const (
	MaxEntries = 10_000
	MaxDepth   = 32
)

// The longest part of a name, whole name and reason for a skip. They bound the
// memory that a result takes.
const (
	maxPart   = 255
	maxName   = MaxDepth * (maxPart + 1)
	maxReason = 64
)

// A Folder is where one run's exports go. It is made when the first arrives.
type Folder struct {
	dir, partial string
	root         *os.Root
	// stored holds the exports by their names in lower case.
	stored map[string]string
}

// A Result is what came of a selection.
type Result struct {
	Files   []receipt.File
	Skipped []wire.Entry
	// Matched says, for each pattern, whether anything came of it.
	Matched []bool
}

// NewFolder returns the folder dir, for the run with the given id.
func NewFolder(dir, id string) (*Folder, error) {
	// The current folder may be known by way of a link, and .. leaves its target.
	if strings.HasPrefix(filepath.Clean(dir), "..") {
		current, err := os.Getwd()
		if err == nil {
			current, err = filepath.EvalSymlinks(current)
		}
		if err != nil {
			return nil, err
		}
		dir = filepath.Join(current, dir)
	}
	dir, err := filepath.Abs(dir)
	return &Folder{dir: dir, partial: ".hotcell-" + id + ".part", stored: map[string]string{}}, err
}

// Partial is the one file that is ever incomplete, and that a crash may leave.
func (f *Folder) Partial() string { return filepath.Join(f.dir, f.partial) }

// Receive stores the files that r announces. After an error, the result still
// lists those that arrived whole.
func (f *Folder) Receive(r io.Reader, selection *wire.Selection) (result Result, err error) {
	defer f.closeRoot()
	result.Matched = make([]bool, len(selection.Patterns))
	room, seen := selection.MaxBytes, map[string]bool{}
	var unstored error
	for {
		var entry wire.Entry
		if err := wire.Read(r, &entry, wire.MaxReply); err != nil {
			return result, fmt.Errorf("the exports broke off: %w", err)
		}
		if entry.End {
			if entry.Skipped != "" {
				result.Skipped = append(result.Skipped, wire.Entry{Skipped: wire.TooMany})
			}
			return result, unstored
		}
		name := string(entry.Path)
		selected := mark(result.Matched, selection.Patterns, name)
		switch {
		case len(name) > maxName || len(entry.Skipped) > maxReason:
			return result, fmt.Errorf("the sandbox sent an overlong entry for %.200q", name)
		case len(seen) >= selection.MaxEntries || seen[name]:
			return result, fmt.Errorf("the sandbox sent too many exports, or %q twice", name)
		case entry.Skipped != "":
			seen[name], result.Skipped = true, append(result.Skipped, entry)
			continue
		case !selected || !safe(name, selection.MaxDepth) || entry.Size < 0 || entry.Size > room:
			return result, fmt.Errorf("the sandbox sent %q of %d bytes, which the contract does not allow", name, entry.Size)
		}
		seen[name], room = true, room-entry.Size

		content := &io.LimitedReader{R: r, N: entry.Size}
		if peeked := bufio.NewReader(content); isGitHead(name, peeked) {
			result.Skipped = append(result.Skipped, wire.Entry{Path: entry.Path, Skipped: wire.Repository})
		} else if sum, err := f.store(&entry, peeked); err == nil {
			result.Files = append(result.Files, receipt.File{Path: name, Size: entry.Size, SHA256: sum})
		} else if unstored == nil {
			// One name that the host cannot take does not cost the others.
			unstored = fmt.Errorf("cannot write %q in %s: %w", name, f.dir, err)
		}
		if _, err := io.CopyN(io.Discard, content, content.N); err != nil {
			return result, fmt.Errorf("the exports broke off in %q: %w", name, err)
		}
	}
}

// isGitHead reports whether a file is the HEAD without which git takes no folder
// for a repository. Any folder can be laid out as a bare one, and git would then
// run the commands in its configuration.
func isGitHead(name string, content *bufio.Reader) bool {
	if !strings.EqualFold(path.Base(name), "HEAD") {
		return false
	}
	const hashLength = 40
	start, _ := content.Peek(hashLength) // a shorter file gives what it has
	return bytes.HasPrefix(start, []byte("ref:")) || len(start) == hashLength && len(bytes.Trim(start, "0123456789abcdefABCDEF")) == 0
}

// mark notes the patterns that select name, and reports whether any does.
func mark(matched []bool, patterns []string, name string) (selected bool) {
	// Matching is not cheap, so a name that no filesystem holds is spared it.
	if strings.Count(name, "/") > MaxDepth || slices.ContainsFunc(strings.Split(name, "/"), tooLong) {
		return false
	}
	for i, pattern := range patterns {
		if wire.Glob(doublestar.MatchUnvalidated).Selects(pattern, name) {
			matched[i], selected = true, true
		}
	}
	return selected
}

func tooLong(part string) bool { return len(part) > maxPart }

func safe(name string, maxDepth int) bool {
	parts := strings.Split(name, "/")
	return name != "." && name == path.Clean(name) && !path.IsAbs(name) && parts[0] != ".." &&
		len(parts) <= maxDepth && !slices.ContainsFunc(parts, wire.IsRepository)
}
