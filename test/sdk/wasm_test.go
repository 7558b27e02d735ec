//go:build linux && sdk

package sdk_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/assemble"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestInterpreterClientOnWasm(t *testing.T) {
	node := harness.Need(t, "node")
	t.Parallel()
	c, m := harness.New(t), new(assemble.Module)
	c.InstallQuickJS()
	s := c.Serve("--pool", "0")
	tests := exec.CommandContext(t.Context(), node, "--test-reporter=spec", "wasm.test.js")
	tests.Env = append(os.Environ(), "HOME="+t.TempDir(), "E2B_API_URL="+s.URL, "E2B_SANDBOX_URL="+s.URL, "E2B_API_KEY="+s.Key,
		"MODULE="+c.Write("cat.wasm", string(m.Command(m.Cat("sum.txt")))))
	report, err := tests.CombinedOutput()
	if t.Logf("%s", report); err != nil {
		t.Error(err)
	}
}
