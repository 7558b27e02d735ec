//go:build linux && sdk

package sdk_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func needPlots(t *testing.T) {
	t.Helper()
	if _, err := os.Stat("node_modules/@e2b/code-interpreter"); err != nil {
		harness.Missing(t, "the interpreter's SDK: run `npm ci` in test/sdk")
	} else if exec.Command("/usr/bin/python3", "-c", "from importlib.util import find_spec as f; assert f('pandas') and f('matplotlib')").Run() != nil {
		harness.Missing(t, "the system's pandas and matplotlib")
	}
}

func TestInterpreterClient(t *testing.T) {
	node := harness.Need(t, "node")
	needPlots(t)
	t.Parallel()
	harness.Each(t, func(t *testing.T, c *harness.Caller) {
		s := c.Serve()
		tests := exec.CommandContext(t.Context(), node, "--test-reporter=spec", "interpreter.test.js")
		tests.Env = append(os.Environ(), "HOME="+t.TempDir(), "E2B_API_URL="+s.URL, "E2B_SANDBOX_URL="+s.URL, "E2B_API_KEY="+s.Key)
		report, err := tests.CombinedOutput()
		if t.Logf("%s", report); err != nil {
			t.Error(err)
		}
		const cell = "cell started, exit exited, "
		harness.Equal(t, "the story of the analysis", harness.Story(c.Events("--run-id", "analysis", "--kind", "cell,exit,file,artifact")),
			"file upload, "+cell+cell+cell+cell+"cell started, exit canceled, "+cell+
				"cell started, artifact result, exit exited, "+cell+"artifact file, file download, ")
		c.CheckLog()
	})
}
