//go:build linux

package serve_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestTenantsShareTheProcessorsBeforeSandboxes(t *testing.T) {
	each(t, func(t *testing.T, c *harness.Caller) {
		s, _ := serve(t, c, "--pool", "0")
		name := fmt.Sprint("t", s.Cmd.Process.Pid)
		u := as(t, s, s.NewKey(name))
		first, second := u.create(hotcell.Options{}), u.create(hotcell.Options{})
		shared := map[string]int{}
		for _, path := range residue(t, c) {
			if before, _, found := strings.Cut(path, "/hotcell-tenant-"+name+"/"); found {
				shared[before+"/hotcell-tenant-"+name]++
			}
		}
		harness.Must(t, errors.Join(first.Kill(t.Context()), second.Kill(t.Context())))
		if len(shared) == 0 && strings.Contains(s.Stderr(), "CPU affinity") {
			t.Skip("missing: a cgroup with the cpu controller")
		}
		harness.Equal(t, "the tenant's cgroups", len(shared), 1)
		for dir, groups := range shared {
			_, err := os.Stat(dir)
			harness.Equal(t, "its sandboxes, and whether it has gone with them", fmt.Sprint(groups, os.IsNotExist(err)), "2 true")
		}
	})
}

// A weight counts among siblings, so a tenant's quarter would starve it beside anything but its server.
func TestTenantsYieldTheProcessorsToTheirServerAlone(t *testing.T) {
	each(t, func(t *testing.T, c *harness.Caller) {
		// start returns the cgroup above that of a new server's tenant, which has one sandbox.
		start := func() (*harness.Server, *sandbox, string) {
			s := c.Serve("--pool", "0")
			b := as(t, s, s.NewKey("only")).create(hotcell.Options{})
			for _, path := range residue(t, c) {
				if above, _, found := strings.Cut(path, "/hotcell-tenant-only/"); found {
					return s, b, above
				}
			}
			harness.Contains(t, s.Stderr(), "CPU affinity")
			t.Skip("missing: a cgroup with the cpu controller")
			return nil, nil, ""
		}
		gone := func(when, dir string) {
			t.Helper()
			eventually(t, dir+" to go "+when, func() bool {
				_, err := os.Stat(dir)
				return os.IsNotExist(err)
			})
		}

		s, b, above := start()
		members, _ := filepath.Glob(above + "/*/cgroup.procs")
		var found []string
		for _, path := range append(members, above+"/cgroup.procs") {
			pids, err := os.ReadFile(path)
			harness.Must(t, err)
			found = append(found, strings.Fields(string(pids))...)
		}
		if len(members) != 2 || len(found) != 1 || found[0] != fmt.Sprint(s.Cmd.Process.Pid) {
			t.Fatalf("the tenant is one of %d cgroups in %s, beside %d processes, and not beside its server alone", len(members), above, len(found))
		}

		harness.Must(t, errors.Join(b.Kill(t.Context()), s.Cmd.Process.Kill()))
		s.Wait()
		c.Run("true").Expect(t, 0, "")
		gone("at the first run after a crash", above)

		s, _, next := start()
		harness.Must(t, s.Cmd.Process.Kill())
		s.Wait()
		s, _, last := start()
		gone("with the sandbox that a crash left", next)

		// As a daemon that a secret's command has left. In a scope, systemd would wait for it.
		if daemon := exec.CommandContext(t.Context(), "sleep", "600"); strings.HasPrefix(filepath.Base(last), "hotcell-server-") {
			harness.Must(t, daemon.Start())
			t.Cleanup(func() { _ = daemon.Wait() })
			harness.Must(t, os.WriteFile(last+"/hotcell-supervisor/cgroup.procs", fmt.Append(nil, daemon.Process.Pid), 0))
		}
		s.Stop()
		gone("when its server stops", last)
		if records, _ := filepath.Glob(c.State + "/cgroups/*"); len(records) > 0 || strings.Contains(s.Stderr(), "cannot clean up") {
			t.Errorf("it did not end cleanly, and has %v on record", records)
		}
	})
}
