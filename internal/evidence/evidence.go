// Package evidence copies, from the host, what a frozen sandbox holds: its processes as the
// kernel describes them, and the files that it has written. It runs nothing inside.
package evidence

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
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

// processRoom bounds the text of all the processes of a report. Each has an equal part, so
// that none can crowd out another.
const processRoom = 8 << 20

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
	// Problems lists what was left out.
	Problems []string `json:"problems"`
}

// A Process holds the text of some of its files in /proc, and the targets of some links there.
type Process struct {
	Pid   int               `json:"pid"`
	Proc  map[string]string `json:"proc"`
	Links map[string]string `json:"links"`
}

// Keep completes a report and writes it, with the files changed since a time. It gives the
// report's hash to note first, since whoever awaits the report then copies the log.
func Keep(dir string, r *Report, held tier.Held, since time.Time, note func(sha256 string)) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	r.Version, r.HeldBy, r.Problems = 1, held.By, []string{}
	cut := 0
	for _, pid := range held.Pids {
		p, whole := describe(pid, processRoom/len(held.Pids))
		if r.Processes = append(r.Processes, p); !whole {
			cut++
		}
	}
	if cut > 0 {
		r.Problems = append(r.Problems, fmt.Sprintf("%d processes are described only in part, for want of room", cut))
	}
	if err := keepFiles(filepath.Join(dir, filesFile), r, held, since); err != nil {
		r.Problems = append(r.Problems, "the files are not all there: "+err.Error())
	}
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	note(fmt.Sprintf("%x", sha256.Sum256(text)))
	return durable.Replace(filepath.Join(dir, reportFile), text)
}

// describe takes up to room bytes, the most telling first. It leaves out what cannot be read,
// and the environment, which may hold the caller's secrets.
func describe(pid, room int) (p Process, whole bool) {
	p, whole = Process{pid, map[string]string{}, map[string]string{}}, true
	dir := "/proc/" + strconv.Itoa(pid) + "/"
	// No text takes more than half of what is left. An entry costs something besides.
	const entry = 32
	add := func(into map[string]string, name string, read func(path string) (string, error)) {
		if room < 2*entry {
			whole = false
		} else if text, err := read(dir + name); err == nil {
			into[name] = strings.Clone(text[:min(len(text), room/2)])
			room, whole = room-len(into[name])-entry, whole && len(into[name]) == len(text)
		}
	}
	for _, name := range [...]string{"exe", "cwd", "root"} {
		add(p.Links, name, os.Readlink)
	}
	for _, name := range [...]string{"cmdline", "status", "cgroup", "uid_map", "maps"} {
		add(p.Proc, name, readStart)
	}
	for _, folder := range [...]string{"ns", "fd"} {
		entries, _ := os.ReadDir(dir + folder)
		for _, entry := range entries[:min(len(entries), mostDescriptors)] {
			add(p.Links, folder+"/"+entry.Name(), os.Readlink)
		}
	}
	return p, whole
}

func readStart(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxProcFile)) // a part is better than none
	return strings.TrimRight(string(text), "\x00\n"), nil
}
