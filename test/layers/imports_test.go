package layers

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/hotcell-sandbox/hotcell"

// folders returns a layer's packages as paths from the top of the module.
func (l layer) folders() (all []string) {
	for name := range strings.FieldsSeq(l.packages) {
		if top, rooted := strings.CutPrefix(name, "/"); rooted {
			all = append(all, path.Clean(top))
		} else {
			all = append(all, "internal/"+name)
		}
	}
	return all
}

// place returns the index of a package's layer, and the folder by which it is there.
func place(pkg string) (index int, folder string) {
	for folder = pkg; ; folder = path.Dir(folder) {
		if folder == "." && pkg != "." {
			return -1, ""
		}
		for _, name := range []string{folder, path.Dir(folder) + "/*"} {
			if index = slices.IndexFunc(layers, func(l layer) bool { return slices.Contains(l.folders(), name) }); index >= 0 {
				return index, folder
			}
		}
	}
}

// objection returns why one package may not import another, if it may not.
func objection(importer, imported string) string {
	i, own := place(importer)
	j, other := place(imported)
	if i < 0 || j < 0 {
		return "" // that is reported once, for the package
	}
	switch from, to := layers[i], layers[j]; {
	case j < i:
		return fmt.Sprintf("that points up, from %q to %q: move what is needed down, or pass it in", from.name, to.name)
	case j == i && to.apart && own != other && buildsOn[own] != other:
		return fmt.Sprintf("%s are kept apart: move what they share to a layer beneath", to.name)
	case j > i && to.onlyFor != nil && from.name != tests && !slices.Contains(to.onlyFor, from.name):
		return fmt.Sprintf("only %q may import %s", to.onlyFor, to.name)
	}
	return ""
}

// It reads the files itself, so that no build tag or system hides one. A package's tests may import anything.
func TestImportsPointDown(t *testing.T) {
	tree, seen := os.DirFS("../.."), map[string]bool{}
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		} else if base := entry.Name(); entry.IsDir() && name != "." && (base[0] == '.' || base == "testdata" || base == "node_modules") {
			return fs.SkipDir
		} else if path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		pkg := path.Dir(name)
		if index, _ := place(pkg); index < 0 && !seen[pkg] {
			t.Errorf("%s is in no layer: add it to the table in test/layers/layers_test.go", pkg)
		}
		seen[pkg] = true
		file, err := parser.ParseFile(token.NewFileSet(), "../../"+name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			if rest, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`)+"/", module+"/"); ours {
				if why := objection(pkg, path.Clean(rest)); why != "" {
					t.Errorf("%s imports %s, but %s", name, spec.Path.Value, why)
				}
			}
		}
		return nil
	})
	if err != nil || !seen["cmd/hotcell"] {
		t.Fatalf("the module was not read: %v", err)
	}
}

func TestTheTableForbids(t *testing.T) {
	for _, c := range []struct{ importer, imported, why string }{
		{"internal/tier/wasm/engine", "internal/supervisor", "points up"},
		{"internal/tier/pod", "internal/broker", "points up"},
		{"internal/guest/agent", "internal/guest", "points up"},
		{"internal/guest/agent", "internal/receipt", "points up"},
		{"internal/supervisor", "internal/store", "points up"},
		{"internal/cli", "test/harness", "points up"},
		{".", "internal/receipt", "points up"},
		{"internal/api/operator", "internal/api/native", "kept apart"},
		{"internal/tier/microvm/monitor", "internal/tier/container", "kept apart"},
		{"internal/fleet", "internal/tier/container", "only"},
		{"internal/supervisor", ".", "only"},
	} {
		if got := objection(c.importer, c.imported); !strings.Contains(got, c.why) {
			t.Errorf("%s imports %s: got %q, want %q", c.importer, c.imported, got, c.why)
		}
	}
}
