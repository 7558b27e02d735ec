//go:build linux && sdk

// Package sdk_test drives a server with E2B's own SDK, in two releases, and its CLI. They
// run in a [netlab], since they would otherwise call a cloud. Run `npm ci` here first.
package sdk_test

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

func TestMain(m *testing.M) {
	err := harness.MainInLab(m, func(dir string) error {
		_, err := netlab.StartWeb(dir)
		return err
	})
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func TestClients(t *testing.T) {
	node := harness.Need(t, "node")
	if _, err := os.Stat("node_modules"); err != nil {
		harness.Missing(t, "the SDKs: run `npm ci` in test/sdk")
	}
	for _, client := range []struct{ name, sdk, tests string }{
		{"e2b 2.51.0", "e2b", "sdk.test.js"}, {"e2b 2.45.0", "e2b-older", "sdk.test.js"}, {"CLI", "e2b", "cli.test.js"},
	} {
		t.Run(client.name, func(t *testing.T) {
			t.Parallel()
			harness.Each(t, func(t *testing.T, c *harness.Caller) {
				closed := c.Serve("--best-effort", "--template", "small="+c.Write("small.toml", "[env]\nMODE = 'small'\n[limits]\nmemory = '128m'\n"))
				second := *c
				second.State += "-open"
				open := second.Serve("--internet")
				user := map[bool]string{true: "root", false: "user"}[c.UID == 0]

				tests := exec.CommandContext(t.Context(), node, "--test-reporter=spec", client.tests)
				tests.Env = append(os.Environ(), "HOME="+t.TempDir(), "SDK="+client.sdk, "SERVER_USER="+user,
					"E2B_API_URL="+closed.URL, "E2B_SANDBOX_URL="+closed.URL, "E2B_API_KEY="+closed.Key, "OPEN_URL="+open.URL, "OPEN_KEY="+open.Key)
				report, err := tests.CombinedOutput()
				if t.Logf("%s", report); err != nil {
					t.Error(err)
				}
			})
		})
	}
}
