package cli

import (
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
)

// lendModule makes an input of the host's module that a command names, unless the contract
// already puts something at that path. It is only for the command line, whose user may read
// the host: a server's caller gets no such favour. A relative path starts at dir.
func lendModule(c *contract.Contract, dir string) {
	if len(c.Command) == 0 || isLent(c, filepath.ToSlash(c.Command[0])) {
		return
	}
	name, source := c.Command[0], c.Command[0]
	if !filepath.IsAbs(source) && dir != "" {
		source = dir + string(filepath.Separator) + source // uncleaned, since .. leaves a link's target
	}
	if !isModule(source) {
		return // it is one of the tier's own programs, or the tier says why it is none
	}
	// A path that would lie outside the working directory, or hide a file there, gets a place of its own.
	in := contract.Input{Source: source, Dest: filepath.ToSlash(filepath.Clean(name))}
	if c.Command[0] = filepath.ToSlash(name); !filepath.IsLocal(name) || c.Workspace != "" || c.Repo != "" {
		in.Dest = path.Join(moduleDir, filepath.Base(name))
		c.Command[0] = in.Dest
	}
	c.Input = append(c.Input, in)
}

const moduleDir = "/opt/module"

// isLent reports whether a path inside leads into an input, or to something in the workspace.
// What a repository holds is not known yet, so there every relative path is taken to.
func isLent(c *contract.Contract, name string) bool {
	if !path.IsAbs(name) {
		name = path.Join(contract.Workspace, name)
	}
	within := func(dir string) (string, bool) { return strings.CutPrefix(path.Clean(name)+"/", dir+"/") }
	for _, in := range c.Input {
		if _, inside := within(in.Path()); inside {
			return true
		}
	}
	rest, inside := within(contract.Workspace)
	if inside && c.Workspace != "" {
		_, err := os.Lstat(filepath.Join(c.Workspace, rest))
		return err == nil
	}
	return inside && c.Repo != ""
}

// isModule goes by a file's name, or else by its first bytes.
func isModule(name string) bool {
	const magic = "\x00asm"
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return false
	} else if strings.EqualFold(filepath.Ext(name), ".wasm") {
		return true
	}
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(magic))
	_, _ = io.ReadFull(file, start) // less than all of it does not match
	return string(start) == magic
}
