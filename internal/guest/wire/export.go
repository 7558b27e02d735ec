package wire

import (
	"path"
	"strings"
	"unicode"
)

// A Selection names the files to export, and bounds them. The agent uses it to
// choose files, and the host to check each that arrives.
type Selection struct {
	// Dir is the folder that the patterns are relative to.
	Dir string `json:"dir"`
	// Patterns are paths or globs. One that names a folder takes all beneath it.
	Patterns []string `json:"patterns"`
	// Inputs are paths to leave out, with all beneath them.
	Inputs     []string `json:"inputs,omitempty"`
	MaxEntries int      `json:"max_entries"`
	MaxDepth   int      `json:"max_depth"`
	MaxBytes   int64    `json:"max_bytes"`
}

// An Entry announces a file. Size bytes follow, unless it was skipped.
type Entry struct {
	Path       []byte `json:"path,omitempty"`
	Size       int64  `json:"size,omitempty"`
	Executable bool   `json:"executable,omitempty"`
	Skipped    Skip   `json:"skipped,omitempty"`
	// End follows the last file, with Skipped set to [TooMany] if more matched.
	End bool `json:"end,omitempty"`
}

// A Skip is why a selected path was not exported.
type Skip string

// The reasons.
const (
	Link       Skip = "link"
	Special    Skip = "special"
	Lent       Skip = "lent"
	Repository Skip = "repository"
	TooDeep    Skip = "too-deep"
	TooLarge   Skip = "too-large"
	TooMany    Skip = "too-many"
	Unreadable Skip = "unreadable"
)

// A Glob reports whether a pattern matches a name. It is doublestar's MatchUnvalidated,
// which the agent must start without.
type Glob func(pattern, name string) bool

// Selects reports whether pattern takes name, or a folder above it. A pattern
// also stands for itself, so that a name may hold brackets.
func (match Glob) Selects(pattern, name string) bool {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if pattern == name || match(pattern, name) {
			return true
		}
	}
	return pattern == "."
}

// Reaches reports whether pattern could take something beneath the folder dir.
// It errs toward yes.
func (match Glob) Reaches(pattern, dir string) bool {
	parts := strings.Split(pattern, "/")
	for i, name := range strings.Split(dir, "/") {
		if i == len(parts) {
			return false
		}
		// Braces and classes may hold a slash, and so span several parts.
		if strings.Contains(parts[i], "**") || strings.ContainsAny(parts[i], `{[\`) {
			return true
		}
		if !match(parts[i], name) {
			return false
		}
	}
	return true
}

// IsRepository reports whether name is a .git folder or file, in a spelling that
// some filesystem takes for one. Git runs commands that it finds there.
func IsRepository(name string) bool {
	// NTFS takes what follows a colon for a stream, and drops final dots and spaces.
	name, _, _ = strings.Cut(name, ":")
	name = strings.TrimRight(strings.Map(dropInvisible, name), ". ")
	return strings.EqualFold(name, ".git") || strings.EqualFold(name, "git~1")
}

// dropInvisible drops the formatting characters, some of which HFS+ and Linux's
// case folding ignore in a name.
func dropInvisible(r rune) rune {
	if unicode.Is(unicode.Cf, r) {
		return -1
	}
	return r
}
