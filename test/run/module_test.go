//go:build linux

package run_test

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/assemble"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func printing(text string) string {
	m := new(assemble.Module)
	return string(m.Command(m.Print(assemble.I32(1), text)))
}

func TestWhereAModuleIsFound(t *testing.T) {
	harness.SameOnEveryKernel(t)
	t.Parallel()
	c := harness.New(t)
	for _, name := range []string{"a.wasm", "bin/bare", "project/a.wasm", "other/a.wasm", "other/b.wasm"} {
		c.Write(name, printing(name))
	}
	c.Write("other/c.toml", "command = ['a.wasm']")
	for _, run := range []struct{ args, runs, inputs string }{
		{"a.wasm", "a.wasm", "a.wasm"},
		{"./bin/bare", "bin/bare", "bin/bare"},
		{filepath.Join(c.Dir, "other/a.wasm"), "other/a.wasm", "/opt/module/a.wasm"},
		{"-i other/a.wasm a.wasm", "other/a.wasm", "a.wasm"},
		{"-w project a.wasm", "project/a.wasm", ""},
		{"-w project other/b.wasm", "other/b.wasm", "/opt/module/b.wasm"},
		{"-f other/c.toml", "other/a.wasm", "a.wasm"},
	} {
		r := c.Run(strings.Fields("--tier wasm "+run.args)...).Expect(t, 0, run.runs)
		harness.Equal(t, "stderr of "+run.args, r.Stderr, "")
		var got, want string
		for _, in := range r.Receipt.Inputs {
			got += in.Path + " " + in.SHA256
		}
		if run.inputs != "" {
			want = fmt.Sprintf("%s %x", run.inputs, sha256.Sum256([]byte(printing(run.runs))))
		}
		harness.Equal(t, "the inputs of "+run.args, got, want)
		harness.Equal(t, "the image", r.Receipt.Image.Name, receipt.NoImage)
		harness.Equal(t, "an assumption on an image", strings.Contains(strings.Join(r.Receipt.Assumptions, " "), "image"), false)
	}
}

func TestWhatAModuleCannotHaveIsRefusedByName(t *testing.T) {
	harness.SameOnEveryKernel(t)
	t.Parallel()
	c := harness.New(t)
	c.Write("a.wasm", printing("ran"))
	for flags, lacks := range map[string]string{
		"--image /absent": "root filesystem", "--tool sh": "native programs", "--tty": "terminal", "--user root": "root user", "--allow 127.0.0.1:1": "sockets",
	} {
		r := c.Do(append(strings.Fields("run --tier wasm "+flags), "a.wasm")...).Expect(t, receipt.ExitFailure, "")
		harness.Contains(t, r.Stderr, "the wasm tier has no "+lacks, "container or gvisor")
	}
	r := c.Do("run", "--tier", "wasm", "/bin/sh").Expect(t, 127, "")
	harness.Contains(t, r.Stderr, "no shell", "container or gvisor")
	harness.Equal(t, "lines on stderr", strings.Count(r.Stderr, "\n"), 1)
}

func TestDoctorTriesAModuleAndNamesWhatIsMissing(t *testing.T) {
	harness.SameOnEveryKernel(t)
	t.Parallel()
	c := harness.New(t)
	c.Env = append(c.Env, "HOTCELL_RUNSC=/absent")
	before, wasm, _ := strings.Cut(c.Do("doctor").Stdout, "wasm: ")
	harness.Contains(t, wasm, "usable (hotcell", "wazero", "the wasm runtime", "nothing (refused)", "hotcell wasm fetch quickjs")
	harness.Contains(t, before, "gvisor: not usable", "needs runsc", "fix: ")
}
