// Package docs checks that the manual's links lead somewhere.
package docs

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	fencedCode = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCode = regexp.MustCompile("`[^`\n]*`")
	link       = regexp.MustCompile(`\]\(([^)\s]+)|(?m:^\[[^]]+\]: +(\S+))|<(?:a|img) [^>]*(?:href|src)="([^"]+)"`)
	heading    = regexp.MustCompile(`(?m)^#+ +(.+)$`)
	// What GitHub drops from a heading to make its anchor.
	notInAnchor = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN _-]`)
	// A page's path from the top of the repository, as in a comment or a message.
	pagePath = regexp.MustCompile(`docs/[\w-]+\.md(#[\w-]+)?`)
)

// sources are the endings of the files, besides Markdown, that may name a page.
var sources = []string{".go", ".json", ".toml", ".yaml", ".yml", ".html", ".service", "Containerfile"}

func TestEveryLinkResolves(t *testing.T) {
	checked, broken := check(t, os.DirFS("../.."))
	if checked == 0 {
		t.Error("found no link")
	}
	for _, problem := range broken {
		t.Error(problem)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	_, broken := check(t, fstest.MapFS{
		"README.md": {Data: []byte("[a](docs/a.md#--repo-pathurl) [b](docs/a.md#limits-1) [c](https://example.com/x)\n" +
			"`[code](x.md)` [d](docs/gone.md) [e](docs/a.md#comment) ![f](gone.png)\n")},
		"docs/a.md": {Data: []byte("# `--repo PATH|URL`\n## Limits\n## Limits\n```\n# comment\n[code](x.md)\n```\n[a](../main.go) [b](#gone)\n")},
		"main.go":   {Data: []byte("// See docs/a.md, and docs/b.md.\n")},
	})
	want := []string{
		"README.md: docs/gone.md does not exist",
		"README.md: docs/a.md has no heading for #comment",
		"README.md: gone.png does not exist",
		"docs/a.md: docs/a.md has no heading for #gone",
		"main.go: docs/b.md does not exist",
	}
	if !slices.Equal(broken, want) {
		t.Errorf("got %q, want %q", broken, want)
	}
}

// check follows every relative link of the tree's Markdown, and every path of a page in its sources.
func check(t *testing.T, tree fs.FS) (checked int, broken []string) {
	t.Helper()
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		// This package's own test names pages that do not exist.
		if entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules" || name == "test/docs") {
			return fs.SkipDir
		}
		markdown := path.Ext(name) == ".md"
		if !markdown && !slices.ContainsFunc(sources, func(end string) bool { return strings.HasSuffix(name, end) }) {
			return nil
		}
		text, err := fs.ReadFile(tree, name)
		if err != nil {
			return err
		}
		targets := pagePath.FindAllString(string(text), -1)
		if markdown {
			targets = relativeLinks(name, string(text))
		}
		for _, target := range targets {
			checked++
			if err := resolve(tree, target); err != nil {
				broken = append(broken, fmt.Sprintf("%s: %v", name, err))
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return checked, broken
}

// relativeLinks returns the targets of a page's links, as paths from the top of the tree.
func relativeLinks(page, text string) (targets []string) {
	prose := inlineCode.ReplaceAllString(fencedCode.ReplaceAllString(text, ""), "")
	for _, match := range link.FindAllStringSubmatch(prose, -1) {
		target := strings.Join(match[1:], "")
		if parsed, err := url.Parse(target); err == nil && parsed.IsAbs() {
			continue
		}
		if strings.HasPrefix(target, "#") {
			target = path.Base(page) + target
		}
		targets = append(targets, path.Join(path.Dir(page), target))
	}
	return targets
}

func resolve(tree fs.FS, target string) error {
	name, anchor, _ := strings.Cut(target, "#")
	if _, err := fs.Stat(tree, name); err != nil {
		return fmt.Errorf("%s does not exist", name)
	}
	if anchor == "" || path.Ext(name) != ".md" {
		return nil
	}
	text, err := fs.ReadFile(tree, name)
	if err == nil && !slices.Contains(anchors(string(text)), anchor) {
		return fmt.Errorf("%s has no heading for #%s", name, anchor)
	}
	return err
}

// anchors returns the anchors that GitHub gives a page's headings.
func anchors(text string) (all []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(fencedCode.ReplaceAllString(text, ""), -1) {
		anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		if n := seen[anchor]; n > 0 {
			all = append(all, fmt.Sprintf("%s-%d", anchor, n))
		} else {
			all = append(all, anchor)
		}
		seen[anchor]++
	}
	return all
}
