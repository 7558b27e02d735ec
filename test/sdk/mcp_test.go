//go:build linux && sdk

package sdk_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestMCPClient(t *testing.T) {
	node := harness.Need(t, "node")
	if _, err := os.Stat("node_modules/@modelcontextprotocol/sdk"); err != nil {
		harness.Missing(t, "the MCP SDK: run `npm ci` in test/sdk")
	} else if exec.Command("/usr/bin/python3", "-c", "from importlib.util import find_spec as f; assert f('pandas') and f('matplotlib')").Run() != nil {
		harness.Missing(t, "the system's pandas and matplotlib")
	}
	t.Parallel()
	c := harness.New(t)
	s := c.Serve()
	tests := exec.CommandContext(t.Context(), node, "--test-reporter=spec", "mcp.test.js")
	tests.Env = append(os.Environ(), "HOTCELL="+harness.Binary, "HOTCELL_HOME="+c.State, "OUT="+c.Dir, "E2B_API_URL="+s.URL, "E2B_API_KEY="+s.Key)
	report, err := tests.CombinedOutput()
	if t.Logf("%s", report); err != nil {
		t.Error(err)
	}
	// A client that closes leaves no sandbox, whichever way it came in.
	// On gVisor, the sandbox in which the server preloaded Python has one too.
	harness.Equal(t, "the number of receipts", len(c.Receipts()), map[bool]int{false: 3, true: 4}[harness.Mounted() == contract.GVisor])
	if !harness.AllShared() { // a shared log has none of a host's own runs
		harness.Contains(t, harness.Story(c.Events("--tenant", "local")), "file upload", "file download")
	}
	c.CheckLog()
}
