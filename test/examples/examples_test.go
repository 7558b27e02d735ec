//go:build linux

package examples_test

import (
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestEveryExampleIsListedAndRun(t *testing.T) {
	readme := read(t, examples, "README.md")
	files, err := filepath.Glob(examples + "/*/*")
	harness.Must(t, err)
	for _, file := range files {
		if folder := filepath.Base(filepath.Dir(file)); folder != "node_modules" && folder != "out" {
			harness.Contains(t, readme, folder+"/")
		}
	}
	files, err = filepath.Glob("*_test.go")
	harness.Must(t, err)
	var tests string
	for _, file := range files {
		tests += read(t, file)
	}
	for _, heading := range regexp.MustCompile("(?m)^## (.*)\n[^#]*```sh").FindAllStringSubmatch(readme, -1) {
		if !strings.Contains(tests, `"`+heading[1]+`"`) {
			t.Errorf("no test follows %q", heading[1])
		}
	}
}

func TestFirstJob(t *testing.T) {
	t.Parallel()
	r := newReader(t)
	r.needModules("pandas")
	r.follow("A first job").Expect(t, 0, "10 orders, revenue 1053.25\n")
	harness.Contains(t, read(t, r.Dir, "out/summary.json"), `"north": 510.75`)
}

func TestSecret(t *testing.T) {
	t.Parallel()
	r := newReader(t)
	r.needModules("ssl")
	const token = "made-up-token-of-github"
	r.Env = append(r.Env, "GITHUB_TOKEN="+token)
	github := services["api.github.com"].open(token, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"login": "reader"}`)
	}))
	result := r.follow("An API call with a secret")
	harness.Contains(t, result.Stdout, "the token that I have: hotcell", "GitHub knows me as: reader\n", "my repositories: HTTP Error 403")
	harness.Equal(t, "whether the token shows", strings.Contains(result.Stdout+result.Stderr, token), false)
	requests, _ := github.received()
	harness.Equal(t, "what GitHub was asked", strings.Join(requests, ", "), "GET /user")
}

func TestFixAndReplay(t *testing.T) {
	t.Parallel()
	r := newReader(t)
	harness.Need(t, "git")
	r.needModules("unittest")
	result := r.follow("A coding agent's patch")
	harness.Contains(t, result.Stdout, "FAILED (failures=1)", "the agent sees these commits: Add median\n", "+++ b/median.py", "resolved")
}

func TestOperations(t *testing.T) {
	t.Parallel()
	r := newReader(t)
	r.needModules("json")
	result := r.follow("Operations")
	harness.Contains(t, result.Stdout, "'item': 'teapot'", "another's: the provider answered 404", "a refund: unknown", "the same again: confirmed", "no uses left, of 1", "the look-up found it")
	harness.Equal(t, "the refunds", strings.Count(result.Stdout, "the shop has made"), 1)
	harness.Equal(t, "its network", result.Receipt.Network.Access, "none")
}

// It follows the comment at the top of the example's file.
func TestVault(t *testing.T) {
	t.Parallel()
	r := newReader(t)
	harness.Need(t, "jq")
	harness.Need(t, "curl")
	r.Dir += "/vault"
	r.Env = append(r.Env, "VAULT_ADDR=http://127.0.0.1:8200", "VAULT_TOKEN=its-root")
	vault := r.program("vault", "server", "-dev", "-dev-root-token-id=its-root")
	wait := r.Start(vault)
	defer func() { _ = vault.Process.Kill(); wait() }()
	harness.Eventually(t, r.Patience, "Vault", func() bool { return r.program("vault", "token", "lookup").Run() == nil })

	var steps string
	for line := range strings.Lines(read(t, r.Dir, "broker.toml")) {
		if step, is := strings.CutPrefix(line, "#   "); is {
			steps += step
		}
	}
	result := r.sh(steps)
	harness.Contains(t, result.Stdout+result.Stderr, `"ok":true`, `"hmac":"vault:v1:`, "revoked", "Success! Revoked token")
	r.sh("vault list -format=json auth/token/accessors | jq length").Expect(t, 0, "1\n")
	// As after a crash between the provider's answer and its record.
	r.sh("HOTCELL_LEASE_ID=gone ./lease revoke")
}
