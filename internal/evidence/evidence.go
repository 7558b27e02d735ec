//go:build linux

// Package evidence copies, from the host, what a frozen sandbox holds: its processes as the
// kernel describes them, and the files that it has written. It runs nothing inside.
package evidence

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/durable"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// The files of one sandbox's evidence. The report comes last.
const (
	reportFile = "sandbox.json"
	filesFile  = "files.tar"
)

// The bounds on what is read of each process, and on the lists of a report.
const maxProcFile, mostDescriptors, mostProblems = 64 << 10, 1024, 1000

// A Report describes a sandbox that is held.
type Report struct {
	Version int    `json:"version"`
	Tenant  string `json:"tenant"`
	Sandbox string `json:"sandbox"`
	RunID   string `json:"run_id"`
	HeldBy  string `json:"held_by"`
	// Secrets names those that it could use. It never had their values.
	Secrets []string `json:"secrets"`
	// Receipt is as it was when the sandbox had been built.
	Receipt   *receipt.Receipt `json:"receipt"`
	Processes []Process        `json:"processes"`
	Files     audit.Content    `json:"files"`
	// Problems lists what was left out of the files.
	Problems []string `json:"problems"`
}

// A Process holds the text of some of its files in /proc, and the targets of some links there.
type Process struct {
	Pid   int               `json:"pid"`
	Proc  map[string]string `json:"proc"`
	Links map[string]string `json:"links"`
}

// Keep completes a report and writes it, with the files changed since a time. It returns
// the report's size and hash.
func Keep(dir string, r *Report, held tier.Held, since time.Time) (audit.Content, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return audit.Content{}, err
	}
	r.Version, r.HeldBy, r.Problems = 1, held.By, []string{}
	for _, pid := range held.Pids {
		r.Processes = append(r.Processes, describe(pid))
	}
	if err := keepFiles(filepath.Join(dir, filesFile), r, held.Root, since); err != nil {
		r.Problems = append(r.Problems, "the files are not all there: "+err.Error())
	}
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return audit.Content{}, err
	}
	var tally audit.Tally
	_, _ = tally.Write(text) // it never fails
	return tally.Content(), durable.Replace(filepath.Join(dir, reportFile), text)
}

// describe leaves out what cannot be read, and the environment, which may hold the caller's secrets.
func describe(pid int) Process {
	p, dir := Process{pid, map[string]string{}, map[string]string{}}, "/proc/"+strconv.Itoa(pid)+"/"
	for _, name := range [...]string{"cmdline", "status", "cgroup", "maps", "uid_map"} {
		if file, err := os.Open(dir + name); err == nil {
			text, _ := io.ReadAll(io.LimitReader(file, maxProcFile))
			p.Proc[name] = strings.TrimRight(string(text), "\x00\n")
			_ = file.Close()
		}
	}
	links := []string{"exe", "cwd", "root"}
	for _, folder := range [...]string{"ns", "fd"} {
		entries, _ := os.ReadDir(dir + folder)
		for _, entry := range entries[:min(len(entries), mostDescriptors)] {
			links = append(links, folder+"/"+entry.Name())
		}
	}
	for _, name := range links {
		if target, err := os.Readlink(dir + name); err == nil {
			p.Links[name] = target
		}
	}
	return p
}
