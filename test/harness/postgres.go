//go:build linux

package harness

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/cluster/clusterkey"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// ClusterKey is that of every shared database of the tests.
const ClusterKey = "a key for tests, which is long enough"

// postgresUser may run PostgreSQL, which refuses root and wants a user with a name.
func postgresUser() int {
	if os.Geteuid() == 0 {
		return 65534
	}
	return os.Geteuid()
}

// PostgresOwner returns someone who may run PostgreSQL.
func PostgresOwner(t testing.TB) *Caller { return newCaller(t, postgresUser()) }

// A Postgres is a server. It listens on a socket in its folder, and its user tester needs no password.
type Postgres struct {
	Dir string

	bin   string
	flags []string
	// Stop ends it. An interrupt is orderly, and SIGQUIT is as a crash.
	Stop func(os.Signal)
}

// StartPostgres runs one in the caller's folder until the test ends. It also listens at address, unless that is empty.
func (c *Caller) StartPostgres(address string, flags ...string) *Postgres {
	t := c.t
	t.Helper()
	p := &Postgres{Dir: c.Dir, bin: postgresPrograms(t), flags: append([]string{"-h", address}, flags...)}
	t.Cleanup(func() {
		if p.Stop(os.Interrupt); t.Failed() {
			said, _ := os.ReadFile(filepath.Join(p.Dir, "log"))
			t.Logf("postgres: %s", said[max(0, len(said)-3000):])
		}
	})
	Must(t, p.create())
	return p
}

func postgresPrograms(t testing.TB) string {
	t.Helper()
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(servers) == 0 {
		Missing(t, "PostgreSQL in /usr/lib/postgresql")
	}
	return filepath.Dir(servers[0])
}

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, program), args...)
	cmd.Dir, cmd.SysProcAttr = p.Dir, &syscall.SysProcAttr{}
	if uid := uint32(postgresUser()); os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uid, Gid: uid}
	}
	return cmd
}

func (p *Postgres) create() error {
	p.Stop = func(os.Signal) {}
	if output, err := p.command("initdb", "--no-sync", "--no-locale", "--encoding=UTF8", "--username=tester", "data").CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w: %s", err, output)
	}
	return errors.Join(os.WriteFile(filepath.Join(p.Dir, "data/pg_hba.conf"), []byte("host all all all trust\nlocal all all trust\n"), 0o600), p.Start())
}

// Start starts it again, and returns once it takes connections.
func (p *Postgres) Start() error {
	log, err := os.OpenFile(filepath.Join(p.Dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	server := p.command("postgres", append([]string{"-D", "data", "-F", "-k", p.Dir}, p.flags...)...)
	server.Stderr = log
	if p.Stop, err = startTied(server); err != nil {
		return err
	}
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if _, err = p.SQL("SELECT"); err == nil {
			break
		}
	}
	return err
}

// SQL returns the rows of some statements, a line each, with a bar between columns.
func (p *Postgres) SQL(statements string) (string, error) {
	output, err := p.command("psql", "-XAtq", "-h", p.Dir, "-U", "tester", "-c", statements, "postgres").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%.200s: %w: %s", statements, err, output)
	}
	return strings.TrimSpace(string(output)), nil
}

// URL returns that of a schema, which it makes if need be, by way of a host or, if that is empty, of the socket.
func (p *Postgres) URL(t testing.TB, host, schema string) string {
	t.Helper()
	_, err := p.SQL("SET client_min_messages = error; CREATE SCHEMA IF NOT EXISTS " + schema)
	Must(t, err)
	if host == "" {
		return "postgres://tester@/postgres?host=" + p.Dir + "&search_path=" + schema
	}
	return "postgres://tester@" + host + "/postgres?search_path=" + schema
}

// DatabaseEnv returns the variables that have hotcell use a database.
func DatabaseEnv(url string) []string {
	return []string{"HOTCELL_DATABASE=" + url, clusterkey.Variable + "=" + ClusterKey}
}

// sharedPostgres serves all of a package's tests, if $HOTCELL_TEST_SHARED is set. Each state directory has a schema.
var sharedPostgres struct {
	sync.Mutex
	*Postgres
	urls map[string]string
}

func (c *Caller) schema() string { return fmt.Sprintf("s%.8x", sha256.Sum256([]byte(c.State))) }

func (c *Caller) sharedDatabase() []string {
	if !AllShared() {
		return nil
	}
	return DatabaseEnv(c.SharedDatabase())
}

// SharedDatabase returns the URL of the caller's, for when all are shared.
func (c *Caller) SharedDatabase() string {
	c.t.Helper()
	s := &sharedPostgres
	s.Lock()
	defer s.Unlock()
	if s.Postgres == nil {
		bin := postgresPrograms(c.t)
		dir, err := os.MkdirTemp("", "hotcell-postgres-")
		Must(c.t, err)
		s.Postgres, s.urls = &Postgres{Dir: dir, bin: bin, flags: []string{"-h", "", "--max_connections=400"}}, map[string]string{}
		Must(c.t, errors.Join(os.Chown(dir, postgresUser(), -1), os.Chmod(dir, 0o755), s.create()))
	}
	if s.urls[c.State] == "" {
		s.urls[c.State] = s.URL(c.t, "", c.schema())
	}
	return s.urls[c.State]
}

func stopSharedPostgres() {
	if p := sharedPostgres.Postgres; p != nil {
		p.Stop(syscall.SIGQUIT)
		_ = os.RemoveAll(p.Dir)
	}
}

// sharedReceipts returns those that the caller's servers have put in the database.
func (c *Caller) sharedReceipts() (all []*receipt.Receipt) {
	if c.sharedDatabase() == nil {
		return nil
	}
	// Before the first server there is no table.
	rows, _ := sharedPostgres.SQL("SELECT receipt FROM " + c.schema() + ".runs WHERE receipt <> '' ORDER BY id")
	for texts := json.NewDecoder(strings.NewReader(rows)); texts.More(); {
		all = append(all, new(receipt.Receipt))
		Must(c.t, texts.Decode(all[len(all)-1]))
	}
	return all
}
