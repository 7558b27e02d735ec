//go:build linux

package verify

import (
	"archive/tar"
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/boot"
	"github.com/hotcell-sandbox/hotcell/internal/verify/probe"
)

// A daemon is a `hotcell serve` of a trial's own, on loopback, whose sandboxes have the probe.
type daemon struct {
	t   *trial
	cmd *exec.Cmd
	url string
}

func (t *trial) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.ctx, t.hotcell, args...)
	cmd.Dir, cmd.Env = t.dir, append(os.Environ(), "HOTCELL_HOME="+t.stateDir())
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGINT) }
	return cmd
}

// A part is a check that shares a server with others.
type part[T any] struct {
	promise Promise
	name    string
	run     func(T) error
}

// together returns checks that are all made, in order, when the first is asked for, since
// what they share is slow to set up on some tiers.
func together[T any](begin func(*trial) (T, error), parts []part[T]) (all []check) {
	var findings []error
	for i, p := range parts {
		all = append(all, check{p.promise, p.name, func(t *trial) error {
			if findings == nil {
				shared, unready := begin(t)
				for _, p := range parts {
					if findings = append(findings, unready); unready == nil {
						findings[len(findings)-1] = p.run(shared)
					}
				}
			}
			return findings[i]
		}})
	}
	return all
}

func (t *trial) startDaemon(flags ...string) (*daemon, error) {
	template := fmt.Sprintf("tool = [%q]\n", t.probe)
	switch t.tier {
	case contract.WASM:
		template = ""
	case contract.MicroVM:
		t.archive("empty.tar", &tar.Header{Name: "tmp", Typeflag: tar.TypeDir, Mode: 0o1777})
		template = "image = './empty.tar'\n"
	}
	t.made(os.WriteFile(filepath.Join(t.dir, "base.toml"), []byte(template+"[limits]\nmemory = '256m'\ndisk = '32m'\n"), 0o600))
	args := []string{"serve", "--listen", "127.0.0.1:0", "--tier", string(t.tier), "--best-effort", "--pool", "0", "--template", "base=base.toml"}
	s := &daemon{t: t, cmd: t.command(append(args, flags...)...)}
	var stderr bytes.Buffer
	s.cmd.Stderr = &stderr
	stdout, err := s.cmd.StdoutPipe()
	if err = errors.Join(err, s.cmd.Start()); err != nil {
		return nil, skip("cannot start a server: %v", err)
	}
	t.cleanup = append(t.cleanup, func() { s.end(syscall.SIGINT) })
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if url, found := strings.CutPrefix(lines.Text(), "export E2B_API_URL="); found {
			s.url = url
			return s, nil
		}
	}
	s.end(syscall.SIGINT)
	return nil, skip("cannot start a server: %.300s", bytes.TrimSpace(stderr.Bytes()))
}

func (s *daemon) end(signal syscall.Signal) {
	if s.cmd.ProcessState == nil {
		_ = s.cmd.Process.Signal(signal) // it may have ended
		_ = s.cmd.Wait()                 // how it did is not what is checked
	}
}

func (s *daemon) as(tenant string) (*hotcell.Client, error) {
	key, err := s.t.command("key", "create", "--tenant", tenant).Output()
	if err != nil {
		return nil, skip("cannot make a key: %v", err)
	}
	return hotcell.New(hotcell.Config{URL: s.url, Key: strings.TrimSpace(string(key))})
}

// probeIn runs a probe in one of a server's sandboxes, and returns what each step found.
func (t *trial) probeIn(b *hotcell.Sandbox, steps ...step) (found []string, _ error) {
	argv := t.probeLine(t.probe, steps)[1:]
	switch t.tier {
	case contract.MicroVM:
		argv[0] = boot.AgentPath
	case contract.WASM:
		argv = []string{"/tmp/probe.wasm"}
		if err := b.Upload(t.ctx, argv[0], bytes.NewReader(t.module(steps))); err != nil {
			return nil, err
		}
	}
	var out bytes.Buffer
	if _, err := b.Exec(t.ctx, hotcell.Command{Argv: argv, Stdout: &out}); err != nil {
		return nil, err
	}
	results := json.NewDecoder(&out)
	for _, step := range slices.Insert(steps, 0, must("hostname")) {
		var result probe.Result
		if err := results.Decode(&result); err != nil || step.succeeds && !result.OK || step.fails && result.OK {
			return nil, fmt.Errorf("%q did not go as it must: %.200q", strings.Join(step.line, " "), result.Text)
		}
		found = append(found, result.Text)
	}
	return found[1:], nil
}
