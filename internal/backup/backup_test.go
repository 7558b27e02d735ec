//go:build linux

package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// The archive stands for what users have on disk, and holds format 2 of the database, in which
// events have expired, been erased and been signed by two keys. Never rewrite it.
func TestFormat1RestoresWhole(t *testing.T) {
	archive, err := os.Open("testdata/v1.tar.gz")
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	home := filepath.Join(t.TempDir(), "state")
	_, report, err := Restore(t.Context(), archive, home)
	if err != nil || len(report.Faults) > 0 || report.Erased == 0 || report.Expired == 0 {
		t.Fatalf("got %+v, %v", report, err)
	}
	records, err := store.Open(t.Context(), home)
	if err != nil {
		t.Fatal(err)
	}
	value, unsealed := records.SecretValue(t.Context(), "ann", "token")
	page, err := records.Events(t.Context(), store.Filter{Tenant: "ann", Run: "job"}, 0, 100)
	if err = errors.Join(err, unsealed, records.Close()); err != nil || fmt.Sprint(value, page.Events[0].Command.Argv) != "a value[echo kept]" {
		t.Errorf("got %q, %+v, %v", value, page, err)
	}
}

func FuzzAnEntryStaysInTheFolder(f *testing.F) {
	for _, name := range []string{"../out", "/out", "receipts/../../out", "runs/a", "receipts/a"} {
		f.Add(name, byte(tar.TypeReg))
	}
	f.Add("receipts/link", byte(tar.TypeSymlink))
	f.Fuzz(func(t *testing.T, name string, kind byte) {
		var archive bytes.Buffer
		packed := gzip.NewWriter(&archive)
		w := &writer{Writer: tar.NewWriter(packed)}
		const label = `{"version": 1}`
		if errors.Join(w.put(labelFile, int64(len(label)), w.Time, strings.NewReader(label)), w.WriteHeader(&tar.Header{Name: name, Typeflag: kind, Linkname: ".."}), w.Close(), packed.Close()) != nil {
			return
		}
		base := t.TempDir()
		_, err := unpack(t.Context(), &archive, filepath.Join(base, "state"))
		beside, _ := os.ReadDir(base)
		if len(beside) > 1 || len(beside) == 1 && beside[0].Name() != "state" || err == nil && (kind == tar.TypeSymlink || strings.HasPrefix(name, "runs/")) {
			t.Errorf("got %v, with %v", err, beside)
		}
	})
}
