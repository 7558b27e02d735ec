//go:build linux

package cli

import (
	"crypto/sha256"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/state"
)

func TestArtifactCommand(t *testing.T) {
	t.Setenv("HOTCELL_HOME", t.TempDir())
	dir, err := state.Open()
	if err != nil {
		t.Fatal(err)
	}
	store := artifact.InFolder(dir.Artifacts())
	content := func(item artifact.Item) string { return "the " + string(item.Kind) }
	items := []artifact.Item{{Kind: artifact.Export, Path: "a\x1b[2J"}, {Kind: artifact.Patch}}
	for i, item := range items {
		items[i].Size, items[i].SHA256 = int64(len(content(item))), fmt.Sprintf("%x", sha256.Sum256([]byte(content(item))))
	}
	for id, life := range map[string]time.Duration{"new": time.Hour, "old": -time.Hour} {
		if err := store.Keep(t.Context(), audit.LocalTenant, id, time.Now().Add(life), items, func(item artifact.Item) (io.ReadCloser, error) {
			return io.NopCloser(strings.NewReader(content(item))), nil
		}); err != nil {
			t.Fatal(err)
		}
	}
	for args, want := range map[string]string{
		"list":                   "new  yes    1        19B",
		"list new":               `"a\x1b[2J"`,
		"list --json new":        `"path": "a\u001b[2J"`,
		"get new":                "the patch",
		"get new a\x1b[2J":       "the export",
		"get " + items[0].SHA256: "the export",
		"get new b":              `error: run new left no export "b"`,
		"get old":                "error: old: no such artifact",
		"prune":                  "removed runs: 1, files: 0",
		"lisst":                  "error: unknown command",
	} {
		var out strings.Builder
		command := artifactCommand()
		command.SilenceErrors, command.SilenceUsage = true, true
		command.SetArgs(strings.Fields(args))
		command.SetOut(&out)
		if err := command.Execute(); err != nil {
			fmt.Fprint(&out, "error: ", err)
		}
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q: got %q, want %q", args, &out, want)
		}
	}
}
