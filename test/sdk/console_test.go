//go:build linux && sdk

package sdk_test

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

const projectTemplate = `
workspace = "project"
operation = ["open-ticket"]
network.allow = [{host = "public.lab.test", methods = ["GET"]}]
`

const ticketOperation = `
[operation.open-ticket]
method = "POST"
url = "https://other.lab.test/tickets"
body = {title = "${args.title}"}
secret = "TICKET_TOKEN"
arguments.required = ["title"]
arguments.properties.title = {type = "string"}
`

func TestConsoleInABrowser(t *testing.T) {
	node, chromium := harness.Need(t, "node"), harness.Need(t, "chromium")
	harness.Need(t, "curl")
	needPlots(t)
	t.Parallel()
	c := harness.New(t)
	c.Patience, c.Env = 10*time.Minute, append(c.Env, "TICKET_TOKEN=not-for-the-sandbox")
	c.Write("project/stats.py", "def median(values):\n    values = sorted(values)\n    return values[len(values) // 2]\n")
	c.Write("project/sales.csv", "month,sold\nJan,12\nFeb,19\nMar,15\nApr,27\nMay,31\n")
	s := c.Serve("--template", "project="+c.Write("project.toml", projectTemplate), "--broker", c.Write("broker.toml", ticketOperation))

	tests := exec.CommandContext(t.Context(), node, "--test-reporter=spec", "console.test.js")
	tests.Env = append(os.Environ(), "HOME="+t.TempDir(), "CHROMIUM="+chromium, "OPERATOR_KEY="+s.NewOperatorKey(),
		"E2B_API_URL="+s.URL, "E2B_SANDBOX_URL="+s.URL, "E2B_API_KEY="+s.Key)
	// Replicas have state directories of their own.
	if !harness.AllShared() {
		for _, tier := range []string{"container", "wasm"} {
			harness.Must(t, c.Command("verify", "--tier", tier, "--promise", "filesystem").Run())
		}
		local := c.Sh("echo from the command line >note.txt", "-o", "note.txt")
		tests.Env = append(tests.Env, "LOCAL_RUN="+local.Receipt.ID)
	}
	report, err := tests.CombinedOutput()
	if t.Logf("%s", report); err != nil {
		t.Error(err)
	}
}
