//go:build linux

package broker_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// program returns a command of the caller's that is not hotcell.
func (w *world) program(argv ...string) *exec.Cmd {
	cmd := w.Command()
	cmd.Path, cmd.Args = harness.Need(w.t, argv[0]), argv
	return cmd
}

func example(t *testing.T, path string) string {
	path, err := filepath.Abs("../../examples/" + path)
	harness.Must(t, err)
	return path
}

func TestTheExampleOfOrders(t *testing.T) {
	harness.Need(t, "/usr/bin/python3")
	w := once(t)
	w.Env = append(w.Env, "HOTCELL="+harness.Binary)
	r := w.Start(w.program(example(t, "orders/run"), "--tier", string(harness.Mounted())))()
	harness.Contains(t, r.Stdout, "'item': 'teapot'", "another's: the provider answered 404", "a refund: unknown", "the same again: confirmed", "no uses left, of 1", "the look-up found it")
	harness.Equal(t, "its exit code, after "+r.Stderr, r.Code, 0)
	harness.Equal(t, "the refunds", strings.Count(r.Stdout, "the shop has made"), 1)
	harness.Equal(t, "its network", r.Receipt.Network.Access, "none")
}

// It follows the comment at the top of the example's file.
func TestTheExampleOfVault(t *testing.T) {
	harness.Need(t, "jq")
	w := once(t)
	harness.Must(t, os.CopyFS(w.Dir+"/vault", os.DirFS(example(t, "vault"))))
	w.Env = append(w.Env, "VAULT_ADDR=http://127.0.0.1:8200", "VAULT_TOKEN=its-root", "HOME="+w.Dir, "PATH="+filepath.Dir(harness.Binary)+":"+os.Getenv("PATH"))
	vault := w.program("vault", "server", "-dev", "-dev-root-token-id=its-root")
	wait := w.Start(vault)
	defer func() { _ = vault.Process.Kill(); wait() }()
	sh := func(script string) harness.Result { return w.Start(w.program("sh", "-ec", "cd vault\n"+script))() }
	w.eventually("Vault", func() bool { return sh("vault token lookup").Code == 0 })

	text, err := os.ReadFile(example(t, "vault/broker.toml"))
	harness.Must(t, err)
	var steps string
	for line := range strings.Lines(string(text)) {
		if step, is := strings.CutPrefix(line, "#   "); is {
			steps += step
		}
	}
	r := sh(steps)
	harness.Contains(t, r.Stdout+r.Stderr, `"ok":true`, `"hmac":"vault:v1:`, "revoked", "Success! Revoked token")
	sh("vault list -format=json auth/token/accessors | jq length").Expect(t, 0, "1\n")
	// As after a crash between the provider's answer and its record.
	harness.Equal(t, "the exit code for a lease that is gone", sh("HOTCELL_LEASE_ID=gone ./lease revoke").Code, 0)
}
