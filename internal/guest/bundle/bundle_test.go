//go:build linux

package bundle

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

var areas = &wire.Areas{List: []wire.Area{{Name: "home", Path: "/home"}}, Own: []string{"/home/own"}}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sh runs a script in the area beneath root.
func sh(t testing.TB, root, script string) string {
	t.Helper()
	check(t, os.MkdirAll(root+"/home", 0o755))
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = root + "/home"
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

func pack(root string) ([]byte, error) {
	var packed bytes.Buffer
	err := Pack(&packed, areas, func(a wire.Area) (*os.File, error) { return os.Open(root + a.Path) })
	return packed.Bytes(), err
}

func apply(t testing.TB, root string, packed []byte) error {
	t.Helper()
	top, err := os.Open(root)
	check(t, err)
	defer top.Close()
	return Apply(int(top.Fd()), bytes.NewReader(packed), areas)
}

// bundleOf has no content for its files, and items beneath the top of the area.
func bundleOf(t testing.TB, items ...Item) []byte {
	t.Helper()
	var packed bytes.Buffer
	check(t, wire.Write(&packed, Item{Name: []byte("home"), Kind: Folder, Mode: 0o755}))
	for _, item := range append(items, Item{Kind: End}) {
		if check(t, wire.Write(&packed, item)); item.Kind == File {
			check(t, writeRun(&packed, 0, nil))
		}
	}
	return packed.Bytes()
}

const everyKind = `mkdir -p d/e; echo one >d/e/f; ln d/e/f hard; ln -s /nowhere link; mkfifo pipe; printf x >"$(printf 'odd\n\377')"
	truncate -s 1G holes; echo middle >>holes; truncate -s 2G holes; chmod 2751 d; touch -h -d @1234567890.5 d/e/f link d`

func TestWhatIsPackedComesBack(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	sh(t, from, everyKind+"; echo old >own")
	sh(t, to, "mkdir -p stray/deep link; touch d; echo new >own")
	packed, err := pack(from)
	if check(t, errors.Join(err, apply(t, to, packed))); len(packed) > 32<<10 {
		t.Errorf("the holes take %d bytes", len(packed))
	}
	const describe = `find . ! -name own -printf '%y %m %n %T@ %p %l\n' | sort; stat -c %s holes; cat hard; dd if=holes bs=1M skip=1024 count=1 status=none | head -1`
	if got, want := sh(t, to, describe+"; cat own"), sh(t, from, describe)+"new\n"; got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestOnlyAWholeBundleIsCopied(t *testing.T) {
	root := t.TempDir()
	sh(t, root, "mkdir d; echo content >d/f; ln -s f l")
	packed, err := pack(root)
	var copied bytes.Buffer
	if check(t, errors.Join(err, Copy(&copied, bytes.NewReader(packed)))); !bytes.Equal(copied.Bytes(), packed) {
		t.Error("the copy differs")
	}
	for length := range packed {
		if Copy(io.Discard, bytes.NewReader(packed[:length])) == nil {
			t.Fatalf("%d of %d bytes passed", length, len(packed))
		}
	}
	sh(t, root, "mkdir -p "+strings.Repeat("d/", MaxDepth+1))
	packed, _ = pack(root)
	if err := Copy(io.Discard, bytes.NewReader(packed)); err == nil || !strings.Contains(err.Error(), "nest 128 deep") {
		t.Errorf("a packer's failure came out as %v", err)
	}
}

func TestChangesAreLaidOverWhatIsThere(t *testing.T) {
	root := t.TempDir()
	sh(t, root, "mkdir -p gone/deep emptied merged; touch emptied/old merged/old")
	check(t, apply(t, root, bundleOf(t,
		Item{Depth: 1, Name: []byte("gone"), Kind: Gone},
		Item{Depth: 1, Name: []byte("emptied"), Kind: Folder, Mode: 0o755, Whole: true},
		Item{Depth: 1, Name: []byte("merged"), Kind: Folder, Mode: 0o755},
		Item{Depth: 2, Name: []byte("new"), Kind: File},
	)))
	if got := sh(t, root, "find * | sort"); got != "emptied\nmerged\nmerged/new\nmerged/old\n" {
		t.Errorf("got\n%s", got)
	}
}

// hostile bundles each aim at the folder outside, which lies beside the area.
func hostile(t testing.TB) [][]byte {
	out := Item{Depth: 1, Name: []byte("l"), Kind: Link, Target: []byte("../outside")}
	return [][]byte{
		bundleOf(t, Item{Depth: 1, Name: []byte("../outside/f"), Kind: File}),
		bundleOf(t, Item{Depth: 1, Name: []byte(".."), Kind: Folder, Whole: true}),
		bundleOf(t, out, Item{Depth: 2, Name: []byte("f"), Kind: File}),
		bundleOf(t, out, Item{Depth: 1, Name: []byte("l"), Kind: Folder, Mode: 0o700, Whole: true}),
		bundleOf(t, out, Item{Depth: 1, Name: []byte("f"), Kind: Same, Target: []byte("l/canary")}),
		bundleOf(t, Item{Depth: 1, Name: []byte("f"), Kind: Same, Target: []byte("../outside/canary")}),
		bundleOf(t, Item{Name: []byte("outside"), Kind: Folder, Whole: true}),
		bundleOf(t, Item{Depth: 1, Name: []byte("f"), Kind: "device"}),
	}
}

func FuzzApply(f *testing.F) {
	source := f.TempDir()
	sh(f, source, "mkdir d; echo one >d/f; ln d/f hard; ln -s d link")
	packed, err := pack(source)
	check(f, err)
	for _, seed := range append(hostile(f), packed) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, packed []byte) {
		root := t.TempDir()
		check(t, errors.Join(os.Mkdir(root+"/home", 0o755), os.Mkdir(root+"/outside", 0o755), os.WriteFile(root+"/outside/canary", []byte("alive"), 0o644)))
		if apply(t, root, packed) == nil && Copy(io.Discard, bytes.NewReader(packed)) != nil {
			t.Error("a malformed bundle was applied")
		}
		_ = filepath.WalkDir(root+"/home", func(path string, entry fs.DirEntry, _ error) error {
			if entry.IsDir() {
				return os.Chmod(path, 0o700) // so that it can be removed
			}
			return nil
		})
		if got := sh(t, root, "cd ..; ls . outside; stat -c %h outside/canary; cat outside/canary"); got != ".:\nhome\noutside\n\noutside:\ncanary\n1\nalive" {
			t.Errorf("outside there is\n%s", got)
		}
	})
}
