//go:build linux && microvm

package microvm_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/verify"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// The longest comes first, since they run side by side.
func TestPromisesHold(t *testing.T) {
	c := isolated(t)
	r := c.Do("verify", "--json", "--tier", "microvm")
	var report verify.Report
	harness.Must(t, json.Unmarshal([]byte(r.Stdout), &report))
	for _, check := range report.Checks {
		busy := check.Status == verify.Skipped && (strings.Contains(check.Detail, "just now") || strings.Contains(check.Detail, "not on a block device"))
		if check.Status != verify.Held && !busy {
			t.Errorf("%s: %s: %s", check.Status, check.Name, check.Detail)
		}
	}
	if r.Code != 0 || report.Count(verify.Held) < 50 {
		t.Errorf("exit %d with %d checks held: %s", r.Code, report.Count(verify.Held), r.Stderr)
	}
	harness.Equal(t, "the snapshots that it left", len(snapshots(c)), 0)
}

func TestE2BCommandsAndFiles(t *testing.T) {
	// It has six emulated guests at once, and each agent must answer in the usual time.
	c := shareCache(t, alone(t))
	if _, err := os.Stat("../sdk/node_modules"); err != nil {
		harness.Missing(t, "the SDKs: run `npm ci` in test/sdk")
	}
	s := c.Serve("--template", "base=tools", "--pool", "2")
	tests := exec.CommandContext(t.Context(), harness.Need(t, "node"), "--test-reporter=spec", "microvm.test.js")
	tests.Dir, tests.Env = "../sdk", append(os.Environ(), "HOME="+t.TempDir(), "SDK=e2b", "SERVER_USER=root",
		"E2B_API_URL="+s.URL, "E2B_SANDBOX_URL="+s.URL, "E2B_API_KEY="+s.Key, "OPEN_URL="+s.URL, "OPEN_KEY="+s.Key)
	report, err := tests.CombinedOutput()
	if t.Logf("%s", report); err != nil {
		t.Error(err)
	}
}

func TestTheCSVExample(t *testing.T) {
	c := caller(t)
	example, err := filepath.Abs("../../examples/summary/contract.toml")
	harness.Must(t, err)
	native := c.Do("run", "--tier", "container", "-f", example, "--image", "tools", "--out", "native")
	c.Run("-f", example, "--image", "tools", "--timeout", "5m").Expect(t, 0, native.Stdout)
	harness.Contains(t, native.Stdout, "orders, revenue")
	harness.Equal(t, "the summary", read(t, c, "out/summary.json"), read(t, c, "native/summary.json"))
}

func read(t *testing.T, c *harness.Caller, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(c.Dir, name))
	harness.Must(t, err)
	return string(content)
}

func TestAPatchFromARepository(t *testing.T) {
	eachMonitor(t, caller, func(t *testing.T, c *harness.Caller, _ string) {
		for _, name := range []string{"kept", "edited", "folder/gone"} {
			c.Write("project/"+name, name+"\n")
		}
		git := func(args ...string) {
			t.Helper()
			harness.Must(t, run(exec.Command("git", append([]string{"-C", c.Dir + "/project", "-c", "user.name=test", "-c", "user.email=test@lab.test"}, args...)...)))
		}
		git("init", "-q")
		git("add", ".")
		git("commit", "-qm", "first")
		c.Write("note", "lent\n")
		sh(c, "cat note >>edited && rm -r folder && mkdir folder && echo new >folder/new && git status --short -- edited", "--repo", "project", "-i", "note", "--patch", "patch").
			Expect(t, 0, " M edited\n")
		harness.Equal(t, "the host's file", read(t, c, "project/edited"), "edited\n")
		git("apply", "../patch")
		harness.Equal(t, "the patched files", read(t, c, "project/edited")+read(t, c, "project/folder/new"), "edited\nlent\nnew\n")
		left, _ := filepath.Glob(c.Dir + "/project/[a-z]*/*")
		harness.Equal(t, "what the folder holds", len(left), 1)
		expectNothingLeft(t, c)
	})
}

func TestEgressWithASecret(t *testing.T) {
	eachMonitor(t, caller, func(t *testing.T, c *harness.Caller, _ string) {
		const secret = "a-value-for-the-server-alone"
		c.Env = append(c.Env, "TOKEN="+secret)
		r := sh(c, `curl -s -H "Authorization: Bearer $TOKEN" https://public.lab.test/digest; env >&2; curl -sf https://other.lab.test/ || echo " denied"`,
			"--allow", "public.lab.test", "--secret", "TOKEN@public.lab.test")
		r.Expect(t, 0, fmt.Sprintf("%x denied\n", sha256.Sum256([]byte("Bearer "+secret))))
		if harness.Contains(t, r.Stderr, "TOKEN=", "denied other.lab.test"); strings.Contains(r.Stderr, secret) {
			t.Error("the secret is inside")
		}
	})
}
