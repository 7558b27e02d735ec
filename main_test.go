//go:build linux

package hotcell_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// TestMain gives the examples a server, and the variables that it prints. test/serve has
// the client's tests.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "hotcell-examples-")
	check(err)
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "hotcell")
	check(os.Chmod(dir, 0o755))
	check(harness.Build(binary, "CGO_ENABLED=0"))

	server := exec.Command(binary, "serve", "--listen", "127.0.0.1:0")
	server.Env, server.Stderr = append(os.Environ(), "HOTCELL_HOME="+dir+"/state"), os.Stderr
	stdout, err := server.StdoutPipe()
	check(err)
	check(server.Start())
	defer func() {
		check(server.Process.Signal(os.Interrupt))
		check(server.Wait())
	}()
	lines := bufio.NewScanner(stdout)
	for range 3 {
		lines.Scan()
		name, value, _ := strings.Cut(strings.TrimPrefix(lines.Text(), "export "), "=")
		check(os.Setenv(name, value))
	}
	m.Run()
}
