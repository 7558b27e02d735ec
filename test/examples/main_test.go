//go:build linux

// Package examples_test runs the commands in examples/README.md as they are written. It does so in
// a [netlab], where stand-ins have the names of the services that the examples call.
package examples_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

const examples = "../../examples"

// services has a stand-in for each host that an example calls.
var services = map[string]*service{"api.github.com": {}, "api.openai.com": {}, "api.anthropic.com": {}}

func TestMain(m *testing.M) {
	if err := harness.MainInLab(m, startServices); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func startServices(dir string) error {
	dns, err1 := netlab.StartDNS()
	authority, err2 := netlab.NewAuthority("the lab's authority")
	listener, err3 := netlab.Listen("0.0.0.0:443")
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	hosts := http.NewServeMux()
	for host, service := range services {
		dns.Set(host, netip.MustParseAddr("203.0.113.10"))
		hosts.Handle(host+"/", service)
	}
	certificate, err := authority.Issue(24*time.Hour, slices.Collect(maps.Keys(services))...)
	server := &http.Server{Handler: hosts, TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}}, ErrorLog: log.New(io.Discard, "", 0)}
	go server.ServeTLS(listener, "", "") //nolint:errcheck // It ends with the program.
	bundle := filepath.Join(dir, "authority.pem")
	return errors.Join(err, os.WriteFile(bundle, authority.PEM(), 0o644), os.Setenv("SSL_CERT_FILE", bundle))
}

// A reader is a newcomer, whose working directory is a copy of examples/.
type reader struct {
	*harness.Caller
	t *testing.T
	// path is the reader's PATH, which has hotcell.
	path string
}

func newReader(t *testing.T) *reader {
	t.Helper()
	r := &reader{Caller: harness.New(t), t: t}
	// The examples share the processors with the other tests.
	r.Patience = 10 * time.Minute
	home := filepath.Dir(r.Dir)
	harness.Must(t, os.Symlink(harness.Binary, filepath.Join(home, "hotcell")))
	r.path = home + ":" + os.Getenv("PATH")
	r.Env = append(r.Env, "HOME="+home, "PATH="+r.path, "EXAMPLES="+r.Dir)
	entries, err := os.ReadDir(examples)
	harness.Must(t, err)
	for _, entry := range entries {
		from, to := absolute(t, examples, entry.Name()), filepath.Join(r.Dir, entry.Name())
		switch {
		case entry.Name() == "out":
		case entry.Name() == "node_modules" || !entry.IsDir():
			harness.Must(t, os.Symlink(from, to))
		default:
			harness.Must(t, os.CopyFS(to, os.DirFS(from)))
		}
	}
	return r
}

// program returns a command of the reader's that is not hotcell.
func (r *reader) program(argv ...string) *exec.Cmd {
	r.t.Helper()
	cmd := r.Command()
	cmd.Path, cmd.Args = harness.Need(r.t, argv[0]), argv
	return cmd
}

// needModules wants them of the system's Python, which is the one that a sandbox has.
func (r *reader) needModules(modules ...string) {
	r.t.Helper()
	const find = "import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))"
	if r.program(append([]string{"/usr/bin/python3", "-c", find}, modules...)...).Run() != nil {
		harness.Missing(r.t, "the system's "+strings.Join(modules, " and "))
	}
}

// sh runs a script, which must succeed.
func (r *reader) sh(script string) harness.Result {
	r.t.Helper()
	result := r.Start(r.program("sh", "-ec", script))()
	if result.Code != 0 {
		r.t.Fatalf("exit %d from:\n%s\nstdout: %.4000s\nstderr: %.4000s", result.Code, script, result.Stdout, result.Stderr)
	}
	return result
}

// follow runs the commands under a heading of the README.
func (r *reader) follow(heading string) harness.Result {
	r.t.Helper()
	return r.sh(commands(r.t, heading))
}

func commands(t *testing.T, heading string) string {
	t.Helper()
	_, section, _ := strings.Cut(read(t, examples, "README.md"), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	_, block, _ := strings.Cut(section, "```sh\n")
	block, _, found := strings.Cut(block, "```")
	if !found {
		t.Fatalf("the README has no commands under %q", heading)
	}
	return block
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	harness.Must(t, err)
	return string(content)
}

func absolute(t *testing.T, path ...string) string {
	t.Helper()
	found, err := filepath.Abs(filepath.Join(path...))
	harness.Must(t, err)
	return found
}
