//go:build linux && soak

package soak_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// kept matches the files that are meant to outlast a server: its records, its keys, whole artifacts and caches.
var kept = regexp.MustCompile(`^(` + strings.Join([]string{
	`hotcell\.db(-reached)?`, `secrets\.key`, `server\.lock`, `signing/[^/]+`, `audit/[^/]+`, `receipts/[^.]+\.json`,
	`artifacts/v1/(pruned|agents/[0-9a-f]{64}|tenants/[^/]+/(templates\.json|runs/[^.]+\.json|blobs/../[0-9a-f]{64}))`,
	`(images|languages|compiled|microvm)/.*`,
}, "|") + `)$`)

// checkNothingIsLeft kills the residents, stops the server and looks at the host.
func (l *load) checkNothingIsLeft() {
	t, c := l.t, l.caller
	for _, n := range l.lanes {
		harness.Must(t, (<-n.resident).Kill(t.Context()))
	}
	sandboxes, err := l.List(t.Context())
	harness.Must(t, err)
	snapshots, err := l.Snapshots(t.Context())
	harness.Must(t, err)
	harness.Equal(t, "the number of sandboxes and snapshots", len(sandboxes)+len(snapshots), 0)
	harness.Equal(t, "the server's exit code", l.server.Stop(), 0)
	t.Logf("the server said:\n%.2000s", l.server.Stderr())

	for _, r := range c.Receipts() {
		if l.names[r.ID] = true; r.Outcome == "failed" {
			t.Errorf("the run %s on %s failed: %q", r.ID, r.Tier, r.Messages)
		}
	}
	// The kernel takes a moment to let go of a loop device.
	left := l.leftovers()
	for deadline := time.Now().Add(10 * time.Second); len(left) > 0 && time.Now().Before(deadline); left = l.leftovers() {
		time.Sleep(time.Second)
	}
	if len(left) > 0 {
		t.Errorf("%d are left behind:\n%.4000s", len(left), strings.Join(left, "\n"))
	}
	t.Logf("the audit log is whole, with %d events", c.CheckLog().Events)
}

func (l *load) leftovers() []string {
	t, c := l.t, l.caller
	left := append(l.transient(), c.Leftovers(slices.Collect(maps.Keys(l.names)))...)
	tree, err := proctree.Tree(os.Getpid())
	harness.Must(t, err)
	for _, p := range tree[1:] {
		stat, _ := os.ReadFile(fmt.Sprint("/proc/", p.Pid, "/stat")) // it counts all the same
		left = append(left, fmt.Sprintf("the process %d: %.60s", p.Pid, stat))
	}
	// The lab's mocks have no Unix socket. One that a process outside this tree holds shows here.
	sockets, err := os.ReadFile("/proc/self/net/unix")
	harness.Must(t, err)
	left = append(left, slices.Collect(strings.Lines(string(sockets)))[1:]...)
	harness.Must(t, fs.WalkDir(os.DirFS(c.State), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && (!kept.MatchString(name) || entry.Type()&(fs.ModeSocket|fs.ModeNamedPipe) != 0) {
			left = append(left, filepath.Join(c.State, name))
		}
		return err
	}))
	return left
}
