//go:build linux && sdk

package sdk_test

import (
	"cmp"
	"os"
	"os/exec"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// runScript runs a file of tests against a server, as the holder of a key.
func runScript(t *testing.T, c *harness.Caller, s *harness.Server, key, script string, env ...string) {
	t.Helper()
	if _, err := os.Stat("node_modules"); err != nil {
		harness.Missing(t, "the SDKs: run `npm ci` in test/sdk")
	}
	tests := exec.CommandContext(t.Context(), harness.Need(t, "node"), "--test-reporter=spec", script)
	tests.Env = append(append(os.Environ(), env...), "HOME="+t.TempDir(), "TMPDIR="+t.TempDir(), "SDK=e2b", "SERVER_USER="+map[bool]string{true: "root", false: "user"}[c.UID == 0],
		"E2B_API_URL="+s.URL, "E2B_SANDBOX_URL="+s.URL, "E2B_API_KEY="+key, "OPEN_URL="+s.URL, "OPEN_KEY="+key, "TIER="+string(cmp.Or(c.Tier, harness.Mounted())))
	report, err := tests.CombinedOutput()
	if t.Logf("%s", report); err != nil {
		t.Fatal(err)
	}
}

func TestForkAndResume(t *testing.T) {
	if harness.Mounted() != contract.GVisor {
		t.Skip("only gVisor saves memory: set HOTCELL_TEST_TIER=gvisor")
	}
	t.Parallel()
	harness.Each(t, func(t *testing.T, c *harness.Caller) {
		if c.UID == 0 {
			t.Skip("this is for an ordinary user, and test/serve has root's")
		}
		flags := []string{"--pool", "0", "--template", "code-interpreter-v1=" + c.Write("numpy.toml", "preload = ['numpy']\ntool = ['node']\n")}
		first := c.Serve(flags...)
		runScript(t, c, first, first.Key, "snapshots.test.js", "STAGE=before")
		harness.Must(t, first.Cmd.Process.Kill())
		first.Wait()
		runScript(t, c, c.Serve(flags...), first.Key, "snapshots.test.js", "STAGE=after")
		c.CheckLog()
	})
}
