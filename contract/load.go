package contract

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/document"
)

// Load reads a contract from a file: JSON if the name ends in .json, otherwise
// TOML. Relative paths of inputs, tools and secrets' sources are taken from the
// file's folder, or from the working directory if the file is a pipe or standard
// input.
//
// The contract may be incomplete, since flags can add to it. Call
// [Contract.Validate] once it is whole.
func Load(path string) (*Contract, error) {
	data, err := document.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the contract: %w", err)
	}

	parseFile := ParseTOML
	if strings.EqualFold(filepath.Ext(path), ".json") {
		parseFile = ParseJSON
	}
	c, err := parseFile(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !isDescriptorPath(path) {
		c.rebase(filepath.Dir(path))
	}
	return c, nil
}

// ParseTOML reads a contract in TOML, as strictly as [Load] does, and leaves its
// paths as they are. Use it rather than a TOML library, which would overlook a
// misspelled key and take timeout = 30 for nanoseconds.
func ParseTOML(data []byte) (*Contract, error) { return document.Decode(data, document.TOML, decode) }

// ParseJSON reads a contract in JSON, as strictly as [Load] does, and leaves its
// paths as they are. Use it rather than encoding/json, which would overlook a
// misspelled or repeated key.
func ParseJSON(data []byte) (*Contract, error) { return document.Decode(data, document.JSON, decode) }

// isDescriptorPath reports whether path names an open descriptor, whose folder
// says nothing about where the contract came from.
func isDescriptorPath(path string) bool {
	return path == "/dev/stdin" || isWithin(path, "/dev/fd") || isWithin(path, "/proc/self/fd")
}

// rebase makes the contract's relative host paths start from dir.
func (c *Contract) rebase(dir string) {
	if dir == "." {
		return
	}
	for i, in := range c.Input {
		c.Input[i].Source = fromFolder(dir, in.Source)
	}
	if c.Workspace != "" {
		c.Workspace = fromFolder(dir, c.Workspace)
	}
	if IsImagePath(c.Image) {
		c.Image = spelledAsPath(fromFolder(dir, c.Image))
	}
	// Validate reports a repo that does not parse.
	if repo, err := ParseRepo(c.Repo); err == nil && !repo.IsURL() {
		repo.Location = spelledAsPath(fromFolder(dir, repo.Location))
		c.Repo = repo.text()
	}
	for name, secret := range c.Secret {
		c.Secret[name] = secret.From(dir)
	}
	for i, tool := range c.Tool {
		c.Tool[i] = programFrom(dir, tool)
	}
}

// From returns the source with its file, and the programs of its commands, taken from the
// folder dir where they are relative paths.
func (s Secret) From(dir string) Secret {
	if s.File != "" {
		s.File = fromFolder(dir, s.File)
	}
	for _, words := range []*[]string{&s.Command, &s.Issue, &s.Revoke} {
		if len(*words) > 0 {
			*words = append([]string{programFrom(dir, (*words)[0])}, (*words)[1:]...)
		}
	}
	return s
}

func programFrom(dir, program string) string {
	if !strings.Contains(filepath.ToSlash(program), "/") {
		return program // A name, which is looked up on PATH.
	}
	if program = fromFolder(dir, program); filepath.Base(program) == program {
		return "./" + program // Still a path, not a name.
	}
	return program
}

// spelledAsPath keeps a clean path from reading as a reference or a URL.
func spelledAsPath(name string) string {
	if name != "." && filepath.IsLocal(name) {
		return "./" + name
	}
	return name
}

func fromFolder(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	// Join drops a .. along with the name before it, which is wrong for a link.
	if !filepath.IsLocal(name) {
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			dir = resolved
		}
	}
	return filepath.Join(dir, name)
}
