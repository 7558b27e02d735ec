//go:build linux

package audit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/signing"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A drain stands for the database.
type drain struct {
	*Spool
	path    string
	entries []Entry
	at      Place
}

func newDrain(t testing.TB) *drain {
	home := t.TempDir()
	return &drain{Spool: SpoolIn(home, signing.In(home)), path: filepath.Join(home, "audit", spoolName)}
}

func (d *drain) add(action string) error {
	return d.Append([]Entry{NewEntry(&Event{Kind: KindCommand, Action: action})})
}

// run fails after each batch with the given error, as a crash would.
func (d *drain) run(crash error) error {
	return d.Drain(func() (Place, error) { return d.at, nil }, func(entries []Entry, at Place) error {
		d.entries, d.at = append(d.entries, entries...), at
		return crash
	})
}

func TestEachEventIsMovedOnce(t *testing.T) {
	d := newDrain(t)
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			for i := range 400 {
				if err := d.add(fmt.Sprint(writer, "-", i)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for range 20 {
		_ = d.run(errors.New("a crash")) // that is the error
	}
	writers.Wait()
	check(t, d.run(nil))
	seen := map[string]bool{}
	for action := range strings.FieldsSeq(actions(d.entries)) {
		seen[action] = true
	}
	if left, _ := os.ReadDir(d.dir); len(seen) != 1600 || len(d.entries) != 1600 || len(left) > 0 {
		t.Errorf("moved %d, of which %d differ, and left %v", len(d.entries), len(seen), left)
	}
}

func TestAWriteThatWasCutOffIsLostAndNotBroken(t *testing.T) {
	for then, want := range map[string]string{"": "a lost", "c": "a lost c"} {
		d := newDrain(t)
		check(t, errors.Join(d.add("a"), d.add("b")))
		info, err := os.Stat(d.path)
		if check(t, errors.Join(err, os.Truncate(d.path, info.Size()-150))); then != "" {
			check(t, d.add(then))
		}
		if check(t, d.run(nil)); actions(d.entries) != want {
			t.Errorf("got %s, want %s", actions(d.entries), want)
		}
	}
}

func FuzzSpool(f *testing.F) {
	f.Add([]byte(`[{"kind":"log","action":"expired","through":9}]` + "\tkey\tsignature\n"))
	f.Add([]byte(`[{"kind":"command"}]` + "\n\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		d := newDrain(t)
		check(t, errors.Join(os.MkdirAll(d.dir, 0o700), os.WriteFile(d.path, text, 0o600), d.run(nil)))
		if len(text) > 0 && (len(d.entries) == 0 || d.entries[0].Kind != KindLog) {
			t.Errorf("what nobody signed passed as %s", actions(d.entries))
		}
		for _, e := range d.entries {
			if event := e.Event(); event.Kind == KindLog && (event.Action == Expired || event.Action == Erased) {
				t.Errorf("it may say %s", event.Action)
			}
		}
	})
}
