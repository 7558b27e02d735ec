//go:build linux

package wasm_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/assemble"
	"github.com/hotcell-sandbox/hotcell/internal/verify"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// withModule gives the caller the wasm tier, and a file named module.wasm.
func withModule(c *harness.Caller, write func(*assemble.Module) assemble.Code) *harness.Caller {
	m := new(assemble.Module)
	c.Tier = contract.WASM
	c.Write("module.wasm", string(m.Command(write(m))))
	return c
}

func compiledEntries(c *harness.Caller) []string {
	entries, _ := filepath.Glob(filepath.Join(c.State, "compiled", "*", "*"))
	return entries
}

func TestAModuleRunsAndIsCached(t *testing.T) {
	harness.Each(t, func(t *testing.T, c *harness.Caller) {
		withModule(c, func(m *assemble.Module) assemble.Code { return m.Cat("/data/file") })
		c.Write("file", "content")
		var made os.FileInfo
		for range 2 {
			r := c.Run("-i", "file:/data/file", "--", "module.wasm").Expect(t, 0, "content")
			harness.Equal(t, "what hotcell said", r.Stderr+r.Notice, "")
			harness.Equal(t, "the enforcer of memory", r.Receipt.Limits[contract.LimitMemory].Enforcer, "the wasm runtime")
			if !slices.Contains(r.Receipt.Trusted, receipt.Component{Name: "wazero", Version: "v1.12.0"}) {
				t.Errorf("it trusts %v", r.Receipt.Trusted)
			}
			harness.Equal(t, "the entries of the cache", len(compiledEntries(c)), 1)
			entry, err := os.Stat(compiledEntries(c)[0])
			harness.Must(t, err)
			if made != nil && !made.ModTime().Equal(entry.ModTime()) || entry.Mode().Perm() != 0o700 {
				t.Errorf("it was compiled again, or its entry has the mode %v", entry.Mode())
			}
			made = entry
		}
	})
}

func TestATrapIsReported(t *testing.T) {
	c := withModule(harness.New(t), func(*assemble.Module) assemble.Code { return assemble.Trap() })
	r := c.Run("--", "module.wasm").Expect(t, 134, "")
	harness.Contains(t, r.Stderr, "hotcell: wasm trap: unreachable")
	harness.Equal(t, "the outcome", r.Receipt.Outcome, receipt.Signaled)
}

func TestAStalledReaderDoesNotKeepAModuleAlive(t *testing.T) {
	c := withModule(harness.New(t), func(m *assemble.Module) assemble.Code {
		return assemble.Times(0, 500, m.Must(m.Write(assemble.I32(1), assemble.I32(0), assemble.I32(1<<16))))
	})
	stalled, stdout, err := os.Pipe()
	harness.Must(t, err)
	cmd := c.Command("run", "--tier", "wasm", "--timeout", "300ms", "--", "module.wasm")
	cmd.Stdout = stdout
	wait := c.Start(cmd)
	harness.Eventually(t, time.Minute, "the workload's end", func() bool {
		return strings.Contains(harness.Story(c.Events()), "terminated")
	})
	harness.Must(t, stalled.Close())
	harness.Must(t, stdout.Close())
	harness.Equal(t, "the outcome", wait().Receipt.Outcome, receipt.Timeout)
}

func TestTheCompilerDiesWithHotcell(t *testing.T) {
	c := withModule(harness.New(t), func(m *assemble.Module) assemble.Code {
		const calls = 200_000
		return assemble.Drop(assemble.Seq(slices.Repeat(m.WASI("sched_yield", ""), calls), slices.Repeat(assemble.Add(nil, nil), calls-1)))
	})
	cmd := c.Command("run", "--tier", "wasm", "--", "module.wasm")
	wait := c.Start(cmd)
	compiling := func() bool { return len(harness.Processes("cmdline", filepath.Join(c.State, "compiled"))) > 0 }
	// It makes wazero's folder once it has read the module.
	harness.Eventually(t, time.Minute, "the compiler", func() bool {
		begun, _ := filepath.Glob(filepath.Join(c.State, "compiled", "*", "*", "wazero*"))
		return len(begun) > 0 && compiling()
	})
	harness.Must(t, cmd.Process.Kill())
	wait()
	harness.Eventually(t, time.Minute, "the compiler's end", func() bool { return !compiling() })
	harness.Equal(t, "what it left", len(compiledEntries(c)), 0)
}

func TestPromisesHoldOnWASM(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Env, c.Patience = append(c.Env, "PATH=/nonexistent"), 10*time.Minute
	r := c.Do("verify", "--json", "--tier", "wasm")
	var report verify.Report
	harness.Must(t, json.Unmarshal([]byte(r.Stdout), &report))
	for _, check := range report.Checks {
		excused := strings.Contains(check.Detail, "too busy")
		if check.Status == verify.Broken || check.Status == verify.Skipped && !excused {
			t.Errorf("%s: %s: %s", check.Status, check.Name, check.Detail)
		}
	}
	if r.Code != 0 || report.Count(verify.Held) < 37 || report.Count(verify.Refused) < 3 {
		t.Errorf("exit %d, with %d checks held and %d refused", r.Code, report.Count(verify.Held), report.Count(verify.Refused))
	}
}
