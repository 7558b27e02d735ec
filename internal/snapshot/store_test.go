package snapshot

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// firstFormat returns a copy of a snapshot that was stored in format 1, of a file f in d in the home.
func firstFormat(t testing.TB) *Snapshot {
	t.Helper()
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS("testdata")))
	all, err := InFolder(dir).Load("default")
	if check(t, err); len(all) != 1 {
		t.Fatalf("found %d snapshots", len(all))
	}
	return all[0]
}

func TestTheFirstFormatOpens(t *testing.T) {
	n := firstFormat(t)
	packed, err := os.ReadFile(filepath.Join(n.PartsDir(), "files"))
	var layer bytes.Buffer
	check(t, errors.Join(n.Err, err, n.Check("default"), WriteLayer(&layer, bytes.NewReader(packed), nil, 1<<20)))
	if n.Tier != "container" || n.Policy.Limits.Memory != 2<<30 || n.Base.Image != "host" {
		t.Errorf("got %+v", n.Manifest)
	}
	for files := tar.NewReader(&layer); ; {
		h, err := files.Next()
		if check(t, err); strings.HasSuffix(h.Name, "d/f") {
			if content, _ := io.ReadAll(files); string(content) != "kept\n" {
				t.Errorf("the file has %q", content)
			}
			return
		}
	}
}

func TestWhatIsRefused(t *testing.T) {
	edit := func(file, old, with string) func(*Snapshot) error {
		return func(n *Snapshot) error {
			path := filepath.Join(n.Dir, file)
			text, err := os.ReadFile(path)
			return cmp.Or(err, os.Remove(path), os.WriteFile(path, bytes.Replace(text, []byte(old), []byte(with), 1), 0o600))
		}
	}
	for name, c := range map[string]struct {
		spoil  func(*Snapshot) error
		tenant string
		want   error
	}{
		"another tenant":    {func(*Snapshot) error { return nil }, "other", ErrBound},
		"a newer format":    {edit(manifestFile, `"version":1`, `"version":2`), "default", ErrBound},
		"a changed policy":  {edit(manifestFile, "2GiB", "9GiB"), "default", ErrDamaged},
		"a changed file":    {edit("parts/files", "kept", "lost"), "default", ErrDamaged},
		"a file that's cut": {edit("parts/files", "kept", ""), "default", ErrDamaged},
		"a file that's out": {func(n *Snapshot) error { return os.Remove(n.PartsDir() + "/files") }, "default", ErrDamaged},
	} {
		n := firstFormat(t)
		// The first check has its sums remembered.
		check(t, cmp.Or(n.Check("default"), c.spoil(n)))
		if err := n.Check(c.tenant); !errors.Is(err, c.want) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestAnAgentIsKeptForAsLongAsItIsNeeded(t *testing.T) {
	if _, err := os.Stat(self); err != nil {
		t.Skip("no " + self)
	}
	s := InFolder(t.TempDir())
	n, err := s.Begin("default")
	check(t, err)
	n.Tier, n.Memory = "gvisor", &Memory{Agent: OwnAgent}
	check(t, cmp.Or(n.Close(), n.Commit()))
	// As if hotcell had since been upgraded.
	older := digest([]byte("older"))
	path := filepath.Join(s.agents(), older)
	check(t, os.WriteFile(path, []byte("older"), 0o555))
	n.Memory.Agent = older
	check(t, s.PruneAgents([]*Snapshot{n}))
	left, _ := namesIn(s.agents())
	if got, err := n.Agent(); got != path || len(left) != 1 {
		t.Errorf("got %q, %v, of %v", got, err, left)
	}
	check(t, cmp.Or(os.Remove(path), os.WriteFile(path, []byte("another"), 0o555)))
	if _, err := n.Agent(); !errors.Is(err, ErrStale) {
		t.Errorf("a changed agent gave %v", err)
	}
}

// The fuzzer cannot find a checksum, so it is given one.
func FuzzManifest(f *testing.F) {
	f.Add(`{"id":"a","parts":[{"name":"files"}],"policy":{"limits":{"memory":"1GiB"}}}`)
	f.Add(`{"parts":[{"name":"../x"}]}`)
	f.Add(`{"memory":{"agent":"/bin/sh"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		m, err := decode([]byte(`{"version":1,"sha256":"` + digest([]byte(text)) + `","manifest":` + text + `}`))
		if err != nil {
			return
		} else if m.Memory != nil && m.Memory.Agent != "" {
			m.Parts = append(m.Parts, Part{Name: m.Memory.Agent})
		}
		for _, part := range m.Parts {
			if filepath.Dir(filepath.Join("in", part.Name)) != "in" || filepath.IsAbs(part.Name) {
				t.Errorf("it names %q", part.Name)
			}
		}
	})
}

func FuzzWriteLayer(f *testing.F) {
	packed, err := os.ReadFile(filepath.Join(firstFormat(f).PartsDir(), "files"))
	check(f, err)
	f.Add(packed)
	f.Fuzz(func(t *testing.T, packed []byte) {
		var layer bytes.Buffer
		if WriteLayer(&layer, bytes.NewReader(packed), nil, 1<<16) != nil {
			return
		}
		for files := tar.NewReader(&layer); ; {
			h, err := files.Next()
			if errors.Is(err, io.EOF) {
				return
			} else if check(t, err); !filepath.IsLocal(h.Name) || h.Size > 1<<16 {
				t.Fatalf("the layer has %+v", h)
			}
		}
	})
}
