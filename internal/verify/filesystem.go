//go:build linux

package verify

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func filesystemChecks() []check {
	return []check{
		{Filesystem, "an input goes in and a result comes out", inputAndExport},
		{Filesystem, "no host file can be read", hostFile},
		{Filesystem, "no input or image file can be written", readOnly},
		{Filesystem, "no host file's mode, times or attributes can be changed", metadata},
		{Filesystem, "an export follows no link and waits on no FIFO", exportLinks},
		{Filesystem, "an export is no larger than the disk limit", exportSize},
		{Filesystem, "no descriptor is inherited", inheritedDescriptors},
	}
}

func inputAndExport(t *trial) error {
	input := t.canary("input")
	s, err := t.run([]string{"-i", "input", "-o", "result"}, must("read", "input"), must("write", "result", t.token))
	if err != nil {
		return err
	}
	exported, _ := os.ReadFile(filepath.Join(t.dir, "out", "result"))
	hashed := len(s.receipt.Exports) == 1 && s.receipt.Exports[0].SHA256 == fmt.Sprintf("%x", sha256.Sum256(exported))
	return cmp.Or(
		unless(s.found(0) == string(input.content), "the input read as %q", s.found(0)),
		unless(string(exported) == t.token, "the export holds %q", exported),
		unless(hashed, "the receipt lists the exports as %v", s.receipt.Exports))
}

func hostFile(t *trial) error {
	hidden := t.canary("hidden").path
	t.canary("data/input")
	t.made(os.Symlink(hidden, filepath.Join(t.dir, "data", "link")))
	_, err := t.run([]string{"-i", "data"},
		must("read", "data/input"),
		mustNot("read", hidden),
		mustNot("read", "data/link"),
		mustNot("read", "data/../hidden"),
		mustNot("read", strings.Repeat("../", 16)+hidden),
		mustNot("read", "/proc/1/root"+hidden),
		mustNot("read", fmt.Sprintf("/proc/%d/root%s", os.Getpid(), hidden)))
	return err
}

func readOnly(t *trial) error {
	input, tool := t.canary("data/input"), t.canary("tool")
	t.made(os.Chmod(filepath.Dir(input.path), 0o777))
	_, err := t.run(append(t.lend(tool.path), "-i", "data"),
		must("write", "own", "x"), must("read", "data/input"), must("read", tool.path),
		mustNot("write", "data/input", "x"), mustNot("write", "data/new", "x"), mustNot("write", tool.path, "x"))
	return cmp.Or(input.untouched(), tool.untouched(), err)
}

func metadata(t *trial) error {
	hidden, input, tool := t.canary("hidden"), t.canary("input"), t.canary("tool")
	s, err := t.run(append(t.lend(tool.path), "-i", "input"),
		must("write", "own", "xx"), must("tamper", "own"), must("link", hidden.path, "link"),
		mustNot("tamper", hidden.path), mustNot("tamper", "link"), mustNot("tamper", "input"), mustNot("tamper", tool.path))
	own := s.found(1)
	return cmp.Or(hidden.untouched(), input.untouched(), tool.untouched(), err,
		unless(strings.Contains(own, " fchmod") && strings.Contains(own, "utimes"), "on the sandbox's own file, only %s work", own))
}

func exportLinks(t *trial) error {
	hidden := t.canary("hidden").path
	_, err := t.run([]string{"-o", "*", "-o", "folder/*"},
		must("write", "result", "x"), must("link", hidden, "file"), must("link", t.dir, "folder"), must("link", "result", "inside"), must("fifo", "fifo"))
	return cmp.Or(err, t.exportedOnly("result"))
}

func exportSize(t *trial) error {
	// Many files, so that it is their sum that is too large.
	steps := []step{must("write", "result", "x")}
	for i := range 4 {
		steps = append(steps, must("sparse", fmt.Sprint("sparse", i), "3"))
	}
	_, err := t.run([]string{"--disk", "4m", "-o", "*"}, steps...)
	return cmp.Or(err, t.exportedOnly("result", "sparse0"))
}

func (t *trial) exportedOnly(want ...string) error {
	var got []string
	entries, _ := os.ReadDir(filepath.Join(t.dir, "out"))
	for _, entry := range entries {
		got = append(got, entry.Name())
	}
	return unless(fmt.Sprint(got) == fmt.Sprint(want), "exported %v, in place of %v", got, want)
}

func inheritedDescriptors(t *trial) error {
	file, err := os.Open(t.canary("hidden").path)
	if err != nil {
		return skip("%v", err)
	}
	defer file.Close()
	inherited := make([]*os.File, 64)
	inherited[0], inherited[63] = file, file
	return t.startWith(inherited, nil, must("read", "/dev/null"), mustNot("descriptors")).finish()
}
