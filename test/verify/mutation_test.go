//go:build linux && mutation

package verify_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/verify"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// An edit replaces text in a file under internal/. It is applied to a build by an
// overlay, so the product needs no switch that takes a control away.
type edit struct{ file, old, new string }

// strangers counts the mutants. Each gets an id that no process has, since it may reach all of its user's.
var strangers atomic.Uint32

const firstStranger = 61234

// onlyVariable has a mutant make only the checks whose name has its value.
const onlyVariable = "HOTCELL_MUTANT_CHECK"

// lighten leaves out of a mutant the server, which would double the time of its build, unless it is of
// the broker or is to make every check. It keeps the database only for a secret's grant.
func lighten(edits []edit, named string, replace map[string]string) (more []edit) {
	drop := func(file string) {
		path, _ := filepath.Abs("../../internal/cli/" + file + ".go")
		replace[path] = ""
	}
	// No check needs a cluster.
	drop("host_pod")
	more = []edit{{"cli/host_linux.go", "s.Tiers = append(s.Tiers, remoteTiers()...)", ""}}
	if named == "" || strings.HasPrefix(edits[0].file, "broker/") {
		return more
	}
	files := strings.Fields("server serve serve_announce serve_cluster config key audit audit_text receipt backup contain sandbox sandbox_exec sandbox_cp " +
		"snapshot mcp mcp_local mcp_remote ledger grant effect commands commands_linux")
	if named != "secret" {
		files = append(files, "host_broker")
		more = append(more, edit{"cli/host.go", "local := &localBroker{dir: dir}", ""}, edit{"cli/host.go", ", Broker: local.open", ""}, edit{"cli/host.go", "local.close(), ", ""})
	}
	for _, file := range files {
		drop(file)
	}
	return append(more,
		edit{"cli/cli.go", "hostCommands(code)...", "runCommand(code), wasmCommand()"},
		edit{"cli/cli.go", "linuxCommands(code)...", "verifyCommand(code), probeCommand()"},
		edit{"verify/verify.go", "brokerChecks()", "[]check{}"})
}

// run builds a mutant and has it make the checks that are so named, as root or as a stranger.
func run(t *testing.T, edits []edit, asRoot bool, named string, args ...string) harness.Result {
	t.Helper()
	if os.Geteuid() != 0 {
		harness.Missing(t, "root, to run mutants under ids that own nothing")
	}
	c := harness.New(t)
	temp := ownTemp(t, c)
	sources, replace := map[string]string{}, map[string]string{}
	for _, e := range slices.Concat(edits, lighten(edits, named, replace), []edit{
		{"verify/verify.go", "snapshotChecks()", "[]check{}"},
		{"verify/verify.go", "!slices.Contains(promises, c.promise)", `!slices.Contains(promises, c.promise) || !strings.Contains(c.name, os.Getenv("` + onlyVariable + `"))`},
	}) {
		path, _ := filepath.Abs("../../internal/" + e.file)
		if sources[path] == "" {
			source, _ := os.ReadFile(path)
			sources[path] = string(source)
		}
		if !strings.Contains(sources[path], e.old) {
			t.Fatalf("%s no longer has %q", e.file, e.old)
		}
		sources[path] = strings.ReplaceAll(sources[path], e.old, e.new)
	}
	for path, source := range sources {
		replace[path] = c.Write(fmt.Sprint(len(replace), ".go"), source)
	}
	overlay, _ := json.Marshal(map[string]any{"Replace": replace})
	mutant := filepath.Join(temp, "mutant")
	if err := harness.Build(mutant, "CGO_ENABLED=0", "GOFLAGS=-buildvcs=false -overlay="+c.Write("overlay.json", string(overlay))); err != nil {
		t.Fatal(err)
	}
	if slices.Contains(args, string(contract.MicroVM)) {
		if err := harness.LinkKernel(state.MicroVMIn(c.State)); err != nil {
			harness.Missing(t, err.Error())
		}
		c.Env = append(c.Env, "HOTCELL_MICROVM_ACCEL=tcg")
	}
	c.Env = append(c.Env, onlyVariable+"="+named)
	cmd := verifyJSON(c, args...)
	if cmd.Path, cmd.Dir = mutant, temp; !asRoot {
		stranger := firstStranger + strangers.Add(1)
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: stranger, Gid: stranger}
		if err := os.Chown(temp, int(stranger), int(stranger)); err != nil {
			t.Fatal(err)
		}
	}
	return c.Start(cmd)()
}

func TestVerifyNoticesEachMissingControl(t *testing.T) {
	for _, m := range mutations() {
		t.Run(string(m.tier)+"/"+m.control, func(t *testing.T) {
			// On a busy host, a check of a rate is skipped.
			if !strings.Contains(m.check, "rate") && m.check != "CPU time" {
				t.Parallel()
			}
			r := run(t, m.edits, m.asRoot, m.check, "--tier", string(m.tier), "--promise", string(m.promise))
			report := decode[verify.Report](t, r)
			// The very check, and not a sandbox that fails at everything.
			for _, check := range report.Checks {
				if check.Status == verify.Broken && strings.Contains(check.Name, m.check) && r.Code == 1 &&
					!strings.Contains(check.Detail, "must work") && !strings.Contains(check.Detail, "the probe ended") {
					t.Log(check.Detail)
					return
				}
			}
			t.Errorf("exit %d, and %q is not broken by the mutation alone:\n%s", r.Code, m.check, r.Stdout)
		})
	}
}

// Where Landlock is too old for a promise, seccomp must cover it.
func TestOlderLandlock(t *testing.T) {
	for _, abi := range []string{"1", "2", "4"} {
		t.Run("ABI "+abi, func(t *testing.T) {
			t.Parallel()
			older := []edit{{"linux/landlock/landlock.go", "return ABI(abi), nil", "return min(ABI(abi), " + abi + "), nil"}}
			expectHeld(t, run(t, older, false, "", "--tier", "process"), contract.Process)
		})
	}
}

// Each sandbox waits for its parent's imports, which is too slow for the plain tests.
func TestPromisesHoldInAForkedInterpreter(t *testing.T) {
	harness.Need(t, "/usr/bin/python3")
	harness.Each(t, func(t *testing.T, c *harness.Caller) {
		t.Parallel()
		temp := ownTemp(t, c)
		r := c.Start(verifyJSON(c, "--forked"))()
		report := decode[verify.Report](t, r)
		for _, check := range report.Checks {
			if excused := strings.Contains(check.Detail, "no Python to fork") || check.Promise == verify.Resources; check.Status == verify.Broken || check.Status != verify.Held && !excused {
				t.Errorf("%s: %s: %s", check.Status, check.Name, check.Detail)
			}
		}
		if r.Code != 0 || report.Count(verify.Held) < 45 || !strings.Contains(fmt.Sprint(report.Tiers[0].Assumptions), "hash seed") {
			t.Errorf("exit %d with %d checks held, under %+v: %s", r.Code, report.Count(verify.Held), report.Tiers, r.Stderr)
		}
		expectEmpty(t, temp)
	})
}
