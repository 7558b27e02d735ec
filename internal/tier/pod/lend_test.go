//go:build linux

package pod

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/input"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/workspace"
)

func TestAFileIsLentOnlyWhileItIsRegularAndNotHuge(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(path string) error
		refused bool
	}{
		"as large as may be": {func(path string) error { return os.Truncate(path, workspace.MaxCopy) }, false},
		"larger":             {func(path string) error { return os.Truncate(path, workspace.MaxCopy+1) }, true},
		"a FIFO":             {func(path string) error { return errors.Join(os.Remove(path), syscall.Mkfifo(path, 0o600)) }, true},
		"a folder":           {func(path string) error { return errors.Join(os.Remove(path), os.Mkdir(path, 0o700)) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "data")
			unwritten := os.WriteFile(path, nil, 0o600)
			in, err := input.Inspect(contract.Input{Source: path})
			if err = errors.Join(unwritten, err); err != nil {
				t.Fatal(err)
			}
			w, err := prepare(func(p *tier.Plan) { p.Context, p.Inputs = t.Context(), []*input.Input{in} })
			if err = errors.Join(err, c.change(path)); err != nil {
				t.Fatal(err)
			}
			err = w.lend(t.Context(), io.Discard)
			if (err != nil) != c.refused || c.refused && !strings.Contains(err.Error(), "not a file of at most 20 GiB") {
				t.Errorf("got %v", err)
			}
		})
	}
}
