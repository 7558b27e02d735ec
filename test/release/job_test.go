//go:build linux && release

package release_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

type version struct {
	Version, Commit, Go, Platform string
	Static                        bool
}

// versionOf also checks that its three forms agree.
func versionOf(t *testing.T, c *harness.Caller) (v version) {
	t.Helper()
	harness.Must(t, json.Unmarshal([]byte(c.Do("version", "--json").Stdout), &v))
	line := c.Do("version").Stdout
	c.Do("--version").Expect(t, 0, line)
	harness.Contains(t, line, v.Version, runtime.Version(), "linux/"+runtime.GOARCH, map[bool]string{true: "static", false: "dynamic"}[v.Static])
	return v
}

// doesTheJob runs the README's job, and serves E2B's SDK.
func doesTheJob(t *testing.T, c *harness.Caller) {
	t.Helper()
	harness.Must(t, os.CopyFS(c.Dir, os.DirFS("../../examples/summary")))
	harness.Must(t, os.RemoveAll(filepath.Join(c.Dir, "out")))
	c.Own(c.Dir)
	r := c.Run("-i", "sales.csv", "-i", "summarise.py", "-o", "summary.json", "--", "python3", "summarise.py").Expect(t, 0, "10 orders, revenue 1053.25\n")
	summary, err := os.ReadFile(filepath.Join(c.Dir, "out/summary.json"))
	harness.Must(t, err)
	harness.Contains(t, string(summary), `"revenue": 1053.25`)
	receipt, err := json.Marshal(r.Receipt)
	harness.Must(t, err)
	harness.Contains(t, string(receipt), versionOf(t, c).Version)

	server := c.Serve()
	output(t, "env", "E2B_API_URL="+server.URL, "E2B_SANDBOX_URL="+server.URL, "E2B_API_KEY="+server.Key, harness.Need(t, "node"), "../sdk/installed.js")
	harness.Equal(t, "the server's exit code", server.Stop(), 0)
}
