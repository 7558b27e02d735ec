//go:build linux

package harness

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
)

// Processes lists the host's processes that have some text in one of their files in /proc.
func Processes(file, text string) []int {
	pids, _ := proctree.Pids()
	return slices.DeleteFunc(pids, func(pid int) bool {
		content, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/", file))
		return !bytes.Contains(content, []byte(text))
	})
}

// Running lists the host's processes that have some text in their command line. Of a sandbox on
// gVisor the host sees only runsc's, so those stand in if the text is in its contract or its name.
func (c *Caller) Running(text string) []int {
	return append(Processes("cmdline", text), c.Runtimes(text)...)
}

// Runtimes lists runsc's processes for the caller's sandboxes whose record or receipt has some text.
func (c *Caller) Runtimes(text string) []int {
	if c.Tier != contract.GVisor {
		return nil
	}
	live, _ := filepath.Glob(filepath.Join(c.State, "runs", "*"))
	ended, _ := filepath.Glob(filepath.Join(c.State, "receipts", "*.json"))
	ids := map[string]bool{}
	for _, path := range append(live, ended...) {
		content, _ := os.ReadFile(path)
		ids[strings.TrimSuffix(filepath.Base(path), ".json")] = bytes.Contains(content, []byte(text))
	}
	return slices.DeleteFunc(Processes("cmdline", "runsc"), func(pid int) bool {
		line, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/cmdline"))
		return !slices.ContainsFunc(strings.Split(string(line), "\x00"), func(arg string) bool { return ids[arg] })
	})
}
