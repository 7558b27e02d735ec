//go:build linux

package agent

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

func TestAFetchFollowsNoLink(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	writeFile(t, filepath.Join(dir, "a/real/f"), "the workload's", 0o600)
	writeFile(t, filepath.Join(outside, "f"), "the agent's", 0o600)
	check(t, os.Symlink(outside, filepath.Join(dir, "a/swapped")))
	check(t, os.Symlink(filepath.Join(outside, "f"), filepath.Join(dir, "a/f")))
	var sent bytes.Buffer
	check(t, new(agent).fetch(&sent, &wire.Survey{Dir: dir, Files: [][]byte{[]byte("a/swapped/f"), []byte("a/f"), []byte("a/real/f")}}))
	if got := sent.String(); strings.Contains(got, "the agent's") || !strings.Contains(got, "the workload's") {
		t.Errorf("it sent %q", got)
	}
}
