//go:build linux

// Package egress_test tests the gateway through the built binary.
//
// Every test runs in a [netlab], where all addresses, the private and metadata ones
// too, belong to the tests' own mocks. Those named TestProgram… need software beyond
// a base system with Python.
package egress_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/test/harness"
	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

const (
	python = "/usr/bin/python3"
	// patience is longer than any step takes. What outlasts it has stalled.
	patience = 30 * time.Second
	// helperName is the name of a copy of this binary, which the tests lend to sandboxes.
	helperName = "egress-helper"
)

// What all the tests share.
var (
	dns       *netlab.DNS
	authority *netlab.Authority
	helper    string
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) error {
	if filepath.Base(os.Args[0]) == helperName {
		return help(os.Args[1:])
	}
	return harness.MainInLab(m, furnish)
}

func furnish(dir string) (err error) {
	if dns, err = netlab.StartDNS(); err != nil {
		return err
	}
	if authority, err = netlab.NewAuthority("the lab's authority"); err != nil {
		return err
	}
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	helper = filepath.Join(dir, helperName)
	bundle := filepath.Join(dir, "authority.pem")
	return errors.Join(
		os.WriteFile(helper, self, 0o755), os.Chmod(helper, 0o755),
		os.WriteFile(bundle, authority.PEM(), 0o644), os.Chmod(bundle, 0o644),
		os.Setenv("SSL_CERT_FILE", bundle),
		// The host's own mirrors must not become part of a preset.
		os.Setenv("PIP_CONFIG_FILE", os.DevNull), os.Setenv("HOME", dir),
	)
}

// each is [harness.Each], in parallel with other tests.
func each(t *testing.T, test func(*testing.T, *harness.Caller)) {
	t.Helper()
	t.Parallel()
	harness.Each(t, test)
}

// once returns the only caller of a test that runs in parallel with others.
func once(t *testing.T) *harness.Caller {
	t.Helper()
	t.Parallel()
	return harness.New(t)
}

// contractFile returns the flag for a contract with the given text.
func contractFile(c *harness.Caller, format string, args ...any) string {
	return "--contract=" + c.Write("contract.toml", fmt.Sprintf(format, args...))
}

func lacks(t *testing.T, what, text, part string) {
	t.Helper()
	if at := strings.Index(text, part); at >= 0 {
		t.Errorf("%s holds %q: %.300q", what, part, text[max(0, at-100):])
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	harness.Eventually(t, patience, what, done)
}
