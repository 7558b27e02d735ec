//go:build linux

package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// PostgresOwner returns someone who may run PostgreSQL, which refuses root.
func PostgresOwner(t testing.TB) *Caller {
	if os.Geteuid() == 0 {
		const nobody = 65534 // initdb wants a user with a name
		return newCaller(t, nobody)
	}
	return New(t)
}

// StartPostgres runs a server until the test ends. It listens at address unless that is
// empty, and on a socket in the caller's folder. Its user tester needs no password.
func (c *Caller) StartPostgres(address string, flags ...string) {
	t := c.t
	t.Helper()
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(servers) == 0 {
		Missing(t, "PostgreSQL in /usr/lib/postgresql")
	}
	as := func(program string, args ...string) *exec.Cmd {
		cmd := c.Command()
		cmd.Path = filepath.Join(filepath.Dir(servers[0]), program)
		cmd.Args = append([]string{cmd.Path}, args...)
		return cmd
	}
	if output, err := as("initdb", "--no-sync", "--no-locale", "--encoding=UTF8", "--username=tester", "data").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v: %s", err, output)
	}
	access := c.Write("hba.conf", "host all all all trust\nlocal all all trust\n")
	server := as("postgres", append([]string{"-D", "data", "-F", "-h", address, "-k", c.Dir, "--hba_file=" + access}, flags...)...)
	wait := c.Start(server)
	t.Cleanup(func() {
		_ = server.Process.Signal(os.Interrupt)
		if r := wait(); t.Failed() {
			t.Logf("postgres: %s", r.Stderr)
		}
	})
	Eventually(t, time.Minute, "PostgreSQL", func() bool { return as("pg_isready", "-h", c.Dir, "-U", "tester").Run() == nil })
}
