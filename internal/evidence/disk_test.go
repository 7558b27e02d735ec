//go:build linux

package evidence

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/linux/disk"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

func TestADiskIsKeptWithItsHoles(t *testing.T) {
	dir, content := t.TempDir(), make([]byte, 16<<20+3)
	for _, at := range []int{5000, 20_000, 8 << 20, len(content) - 1} {
		content[at] = 'x'
	}
	name := filepath.Join(t.TempDir(), "scratch.ext4")
	if err := errors.Join(os.WriteFile(name, content, 0o600), disk.PunchZeros(name)); err != nil {
		t.Fatal(err)
	}
	parts, err := disk.Parts(name)
	r := &Report{Receipt: new(receipt.Receipt)}
	if err = errors.Join(err, Keep(dir, r, tier.Held{Disk: &tier.Disk{Path: name, Parts: parts}}, time.Now(), func(string) {})); err != nil || len(r.Problems) > 0 {
		t.Fatal(err, r.Problems)
	}
	if output, err := exec.Command("tar", "-xf", filepath.Join(dir, filesFile), "-C", dir).CombinedOutput(); err != nil || len(output) > 0 {
		t.Fatalf("tar: %v: %s", err, output)
	}
	if got, _ := os.ReadFile(filepath.Join(dir, "scratch.ext4")); !bytes.Equal(got, content) || r.Files.Size > 1<<20 {
		t.Errorf("an archive of %d bytes gave another disk, of %d", r.Files.Size, len(got))
	}
}
