//go:build linux

package evidence

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

func TestManyProcessesWithLongPathsMakeASmallReport(t *testing.T) {
	long := filepath.Join(t.TempDir(), strings.Repeat(strings.Repeat("x", 250)+"/", 15))
	if err := os.MkdirAll(long, 0o700); err != nil {
		t.Fatal(err)
	}
	for range 20 {
		file, err := os.Open(long)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = file.Close() })
	}
	dir, r := t.TempDir(), &Report{Receipt: new(receipt.Receipt)}
	path := filepath.Join(dir, reportFile)
	err := Keep(dir, r, tier.Held{Root: dir, Pids: slices.Repeat([]int{os.Getpid()}, 500)}, time.Now(), func(string) {
		if _, err := os.Stat(path); err == nil {
			t.Error("the report was there before its hash had been noted")
		}
	})
	info, missing := os.Stat(path)
	if err != nil || missing != nil {
		t.Fatal(err, missing)
	}
	last := r.Processes[len(r.Processes)-1]
	if info.Size() > processRoom*5/4 || len(r.Problems) != 1 || !strings.HasPrefix(last.Proc["cmdline"], os.Args[0]) {
		t.Errorf("it has %d bytes, the problems %q and the command %q", info.Size(), r.Problems, last.Proc["cmdline"])
	}
}
