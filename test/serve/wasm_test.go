//go:build linux

package serve_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/assemble"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

const onWasm = `{"metadata": {"hotcell.tier": "wasm"}}`

func greeter() []byte {
	m := new(assemble.Module)
	return m.Command(m.Print(assemble.I32(1), "hello"))
}

func TestATenantBringsItsOwnModuleAndNamesNoneOfTheHosts(t *testing.T) {
	c := once(t)
	hosts := c.Write("hosts.wasm", string(greeter()))
	_, u := serve(t, c, "--internet", "--pool", "0")
	var out bytes.Buffer
	r, err := u.Run(t.Context(), hotcell.Run{
		Contract: contract.Contract{Tier: contract.WASM, Command: []string{"own.wasm"}, Input: []contract.Input{{Source: "own.wasm"}}},
		Files:    fstest.MapFS{"own.wasm": {Data: greeter()}}, Stdout: &out,
	})
	harness.Must(t, err)
	harness.Equal(t, "the run", fmt.Sprint(r.ExitCode, " ", &out), "0 hello")

	b := u.create(hotcell.Options{Tier: contract.WASM})
	harness.Must(t, b.Upload(t.Context(), "own.wasm", bytes.NewReader(greeter())))
	exec := func(argv ...string) string {
		var out bytes.Buffer
		_, err := b.Exec(t.Context(), hotcell.Command{Argv: argv, Stdout: &out})
		return fmt.Sprint(&out, " ", err)
	}
	harness.Equal(t, "the command", exec("own.wasm"), "hello <nil>")
	harness.Equal(t, "the command as E2B's clients send it", exec("/bin/bash", "-l", "-c", "./own.wasm 'a b'"), "hello <nil>")
	harness.Contains(t, exec("/bin/bash", "-l", "-c", "./own.wasm | cat"), "no shell", "container or gvisor")

	// The server's own folder has the second.
	for _, name := range []string{hosts, "hosts.wasm"} {
		harness.Contains(t, exec(name), "no such file")
		u.call("POST /hotcell/v1/runs", fmt.Sprintf(`{"tier": "wasm", "command": [%q]}`, name)).expect(t, 200, `"exit_code":127`)
		u.call("POST /hotcell/v1/runs", fmt.Sprintf(`{"tier": "wasm", "command": ["hosts.wasm"], "input": [%q]}`, name)).expect(t, 403, "--offer-path")
	}
	u.call("GET /hotcell/v1/templates/base?tier=wasm", "").expect(t, 200, `"internet":false,"modules":true`)
	u.call("GET /hotcell/v1/templates/base?tier=weak", "").expect(t, 400, "weak")
	if _, err := u.Create(t.Context(), hotcell.Options{Tier: contract.WASM, Allow: []string{"public.lab.test"}}); err == nil || !strings.Contains(err.Error(), "container") {
		t.Errorf("a network rule gave %v", err)
	}
}

func TestOffLoopbackWasmMustBeOffered(t *testing.T) {
	c := once(t)
	exposed := []string{"--listen", "0.0.0.0:0", "--offer-image", "host", "--best-effort", "--pool", "0", "--template", "js=" + c.Write("js.toml", "tier = 'wasm'")}
	s, u := serve(t, c, exposed...)
	u.call("POST /v2/sandboxes", onWasm).expect(t, 403, "--offer-tier")
	u.call("POST /hotcell/v1/runs", `{"tier": "wasm", "command": ["a.wasm"]}`).expect(t, 403, "--offer-tier")
	u.create(hotcell.Options{Template: "js", Tier: contract.WASM})
	u.call("POST /hotcell/v1/runs", `{"image": "js", "command": ["a.wasm"]}`).expect(t, 200, `"tier":"wasm"`)
	s.Stop()
	for _, flag := range []string{"--offer-tier", "--tier"} {
		again := c.Serve(append(exposed, flag, "wasm")...)
		as(t, again, s.Key).call("POST /v2/sandboxes", onWasm).expect(t, 201, "")
		again.Stop()
	}
}

func TestWasmIsAdmittedAtItsOwnCost(t *testing.T) {
	c := once(t)
	harness.NeedTier(t, contract.Container) // runsc needs more descriptors
	// So few descriptors leave room for 20 with processes of their own, and for 80 in all.
	const address = "127.0.0.1:7109"
	key := strings.TrimSpace(c.Do("key", "create", "--tenant", "default").Stdout)
	cmd := c.Command("serve", "--listen", address, "--pool", "0", "--config", c.Write("c.toml", "admission.queue = 0"))
	cmd.Path, cmd.Args = harness.Need(t, "prlimit"), append([]string{"prlimit", "--nofile=240"}, cmd.Args...)
	announced, err := cmd.StdoutPipe()
	harness.Must(t, errors.Join(err, cmd.Start()))
	defer func() { harness.Must(t, errors.Join(cmd.Process.Signal(os.Interrupt), cmd.Wait())) }()
	_, err = announced.Read(make([]byte, 1))
	harness.Must(t, err)

	u := as(t, &harness.Server{URL: "http://" + address}, key)
	for _, kind := range []struct {
		order string
		more  int
		full  string
	}{{`{"metadata": {"hotcell.tier": "process"}}`, 20, "its 20 sandboxes"}, {onWasm, 60, "its 80 sandboxes"}} {
		for range kind.more {
			u.call("POST /v2/sandboxes", kind.order).expect(t, 201, "")
		}
		u.call("POST /v2/sandboxes", kind.order).expect(t, 429, kind.full)
	}
}

func TestContainKeepsWhatAWasmSandboxWrote(t *testing.T) {
	c := once(t)
	_, u := serve(t, c, "--tier", "wasm")
	harness.Must(t, u.create(hotcell.Options{}).Upload(t.Context(), "/tmp/deep/clue.txt", strings.NewReader("the clue")))
	harness.Equal(t, "the exit code", c.Do("contain").Code, 0)
	archives, _ := filepath.Glob(filepath.Join(c.State, "evidence/*/*/files.tar"))
	harness.Equal(t, "the archives", len(archives), 1)
	kept, err := exec.Command("tar", "-xOf", archives[0], "tmp/deep/clue.txt").Output()
	harness.Must(t, err)
	harness.Equal(t, "the file", string(kept), "the clue")
}
