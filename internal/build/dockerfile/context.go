//go:build linux

package dockerfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
)

// A Context is the folder that COPY reads, and never leaves.
type Context struct {
	root   *os.Root
	ignore *patternmatcher.PatternMatcher
	// private is left out, if it is set.
	private fs.FileInfo
}

// OpenContext opens a Dockerfile's context. The folder private is no part of it, wherever it lies.
func OpenContext(dir, dockerfile, private string) (c *Context, err error) {
	c = new(Context)
	if dir, err = filepath.Abs(dir); err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err == nil {
		c.root, err = os.OpenRoot(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the context: %w: name the folder that COPY is to read", err)
	}
	c.private, _ = os.Stat(private) // then there is nothing to leave out
	if err := c.readIgnored(dockerfile); err != nil {
		return nil, errors.Join(fmt.Errorf(".dockerignore: %w", err), c.Close())
	}
	return c, nil
}

// Close lets go of the folder.
func (c *Context) Close() error { return c.root.Close() }

// readIgnored prefers the Dockerfile's own list, as Docker does.
func (c *Context) readIgnored(dockerfile string) error {
	var patterns []string
	file, err := os.Open(dockerfile + ".dockerignore")
	if err != nil {
		file, err = c.root.Open(".dockerignore")
	}
	if err == nil {
		defer file.Close()
		rest := &io.LimitedReader{R: file, N: maxBytes + 1}
		if patterns, err = ignorefile.ReadAll(rest); rest.N == 0 {
			return fmt.Errorf("it is longer than %d bytes: shorten it", maxBytes)
		} else if strings.Contains(strings.Join(patterns, ""), "\x00") {
			return errors.New("it has NUL bytes, as UTF-16 does: save it as UTF-8")
		}
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		c.ignore, err = patternmatcher.New(patterns)
	}
	return err
}

// A source is a file or folder that a COPY names. Its path has no link in it.
type source struct {
	name, path string
	folder     bool
}

// match returns what a pattern stands for. Only one with wildcards may stand for nothing.
func (c *Context) match(pattern string) (sources []source, err error) {
	clean := path.Clean(strings.TrimLeft(pattern, "/"))
	if !filepath.IsLocal(clean) {
		return nil, fmt.Errorf("%.200s lies outside the context: move it in, or name a wider context", pattern)
	}
	names, wild := []string{clean}, false
	if _, err := c.root.Lstat(clean); err != nil && strings.ContainsAny(clean, "*?[") {
		if names, err = fs.Glob(c.root.FS(), clean); err != nil {
			return nil, fmt.Errorf("%.200s: %w", pattern, err)
		}
		wild = true
	}
	for _, name := range names {
		s, err := c.resolve(name)
		if errors.Is(err, errIgnored) && wild {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("%.200s %w", name, err)
		}
		sources = append(sources, s)
	}
	return sources, nil
}

var errIgnored = errors.New("is left out by .dockerignore, or is hotcell's own: take it off the list, or do not copy it")

// resolve follows a source's links, as Docker does, so that what is ignored is so by any name.
func (c *Context) resolve(name string) (s source, err error) {
	if ignored, err := c.ignore.MatchesOrParentMatches(name); err != nil {
		return s, fmt.Errorf("cannot be held against .dockerignore: %w", err)
	} else if info, _ := c.root.Stat(name); ignored && name != "." && (info == nil || !c.mayHoldWanted(info)) {
		return s, errIgnored
	}
	resolved, err := filepath.EvalSymlinks(filepath.Join(c.root.Name(), name))
	if errors.Is(err, fs.ErrNotExist) {
		return s, errors.New("is not in the context: check the name, which starts at the context's folder")
	} else if err != nil {
		return s, fmt.Errorf("cannot be read: %w", err)
	}
	if s.path, err = filepath.Rel(c.root.Name(), resolved); err != nil || !filepath.IsLocal(s.path) {
		return s, errors.New("is a link that leaves the context: put the file itself there")
	}
	if s.path != name {
		s, err = c.resolve(s.path)
		s.name = path.Base(name)
		return s, err
	}
	for dir := name; dir != "."; dir = path.Dir(dir) {
		info, err := c.root.Lstat(dir)
		if err != nil {
			return s, fmt.Errorf("cannot be read: %w", err)
		} else if os.SameFile(info, c.private) {
			return s, errIgnored
		}
	}
	info, err := c.root.Lstat(name)
	if err != nil {
		return s, fmt.Errorf("cannot be read: %w", err)
	} else if !info.IsDir() && !info.Mode().IsRegular() {
		return s, errors.New("is no file or folder: do not copy it")
	}
	return source{path.Base(name), name, info.IsDir()}, nil
}

// mayHoldWanted reports whether a line with ! could take back part of something that is ignored.
func (c *Context) mayHoldWanted(info fs.FileInfo) bool { return info.IsDir() && c.ignore.Exclusions() }
