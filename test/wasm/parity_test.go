//go:build linux

package wasm_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// buildProgram builds testdata/program at path.
func buildProgram(t *testing.T, path string, env ...string) {
	t.Helper()
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", path, "./testdata/program")
	build.Env = append(append(os.Environ(), "CGO_ENABLED=0"), env...)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	harness.Must(t, os.Chmod(path, 0o755))
}

const parityContract = `
input = ["program", "data"]
export = ["results"]

[env]
MODE = "same"

[limits]
memory = "128MiB"
max-output = "1MiB"
`

// A result is all that the caller of a run can see of it.
type result struct {
	Outcome receipt.Outcome
	Code    int
	Stdout  string
	Exports map[string]string
}

func expectResult(t *testing.T, c *harness.Caller, args string, want result) {
	t.Helper()
	harness.Must(t, os.RemoveAll(filepath.Join(c.Dir, "out")))
	cmd := c.Command(append([]string{"run", "--tier", string(c.Tier), "--best-effort", "-f", "contract.toml"}, strings.Fields(args)...)...)
	cmd.Stdin = strings.NewReader("from stdin")
	r := c.Start(cmd)()
	if r.Receipt == nil {
		t.Fatalf("exit %d: %s", r.Code, r.Stderr)
	}
	got := result{r.Receipt.Outcome, r.Code, r.Stdout, map[string]string{}}
	for _, file := range r.Receipt.Exports {
		content, err := os.ReadFile(filepath.Join(c.Dir, "out", file.Path))
		harness.Must(t, err)
		got.Exports[strings.TrimPrefix(file.Path, "results/")] = string(content)
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%.2000s\n%s", args, diff, r.Stderr)
	}
}

func TestOneContractMeansTheSameOnEveryTier(t *testing.T) {
	harness.SameOnEveryKernel(t)
	t.Parallel()
	c := harness.New(t)
	native, module := filepath.Join(c.Dir, "native"), filepath.Join(c.Dir, "module")
	buildProgram(t, native)
	buildProgram(t, module, "GOOS=wasip1", "GOARCH=wasm")
	c.Write("contract.toml", parityContract)
	var listing string
	for _, name := range []string{"data/a", "data/sub/b"} {
		c.Write(name, name)
		listing += fmt.Sprintf("%s %x\n", name, sha256.Sum256([]byte(name)))
	}
	for _, name := range []string{".env", "appended", "deep/er/replaced", "deep/kept", "same", "removed", "renamed", "emptied/old", "folder/file"} {
		c.Write("project/"+name, name+"\n")
	}
	cases := map[string]result{
		"-- ./program report a b": {receipt.Exited, 7, "[a b] same 500 true\n", map[string]string{
			"listing": listing, "stdin": "from stdin", "twin": "from stdin", "holes": strings.Repeat("\x00", 10_000) + "after a",
		}},
		"--timeout 300ms -- ./program spin": {receipt.Timeout, 124, "", nil},
		"-- ./program allocate":             {receipt.Memory, 137, "", map[string]string{"before": "allocating"}},
		"-- ./program flood":                {receipt.Output, 137, strings.Repeat("flood\n", 1<<18)[:1<<20], map[string]string{"before": "flooding"}},
	}
	var firstPatch string
	for _, tier := range []contract.Tier{contract.WASM, contract.Process, contract.Container, contract.GVisor} {
		t.Run(string(tier), func(t *testing.T) {
			program := native
			if c.Tier = tier; tier == contract.WASM {
				program = module
			} else if tier == contract.GVisor {
				harness.Need(t, "runsc")
			}
			_ = os.Remove(filepath.Join(c.Dir, "program")) // the last tier's
			harness.Must(t, os.Link(program, filepath.Join(c.Dir, "program")))
			expectResult(t, c, "-w project --exclude .env --patch patch -- ./program edit", result{Outcome: receipt.Exited, Stdout: "true\n"})
			patch, err := os.ReadFile(filepath.Join(c.Dir, "patch"))
			harness.Must(t, err)
			if firstPatch == "" {
				firstPatch = string(patch)
				harness.Contains(t, firstPatch, "+more", "+new", "+added", "-removed", "deep/renamed", "-emptied/old", "+fresh", "+now a file", "mode 120000")
			}
			harness.Equal(t, "the patch", string(patch), firstPatch)
			for args, want := range cases {
				expectResult(t, c, args, want)
			}
		})
	}
}
