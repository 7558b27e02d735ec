//go:build linux

package main

import (
	"errors"
	"os"
	"strings"
	"testing"
)

func TestJailerRefusesBadFlags(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := errors.Join(os.WriteFile("vmm", nil, 0o700), os.Symlink("vmm", "firecracker")); err != nil {
		t.Fatal(err)
	}
	// The link's target is misnamed, which is checked last, so no case gets as far as making a jail.
	const args = "--id a-1 --exec-file firecracker --uid 7 --gid 8 --chroot-base-dir ."
	for _, c := range []struct{ from, to, want string }{
		{"", "", `must contain "firecracker"`},
		{"", "--node 0 ", "unexpected"},
		{"--id a-1", "--id=a-1", "unexpected"},
		{"--id a-1", "", "--id is required"},
		{"a-1", "", "needs a value"},
		{"", "--id b ", "twice"},
		{"a-1", "a_1", "instance ID"},
		{"a-1", strings.Repeat("a", 65), "instance ID"},
		{"7", "nobody", "invalid uid"},
		{"8", "4294967296", "invalid gid"},
		{"firecracker", ".", "wrong type"},
		{"dir .", "dir none", "no such file"},
		{"", "--resource-limit nproc=1 ", "resource limit"},
		{"", "--resource-limit fsize=1G ", "resource limit"},
		{"", "--daemonize ", "does not implement --daemonize"},
	} {
		line := strings.Replace(args, c.from, c.to, 1)
		if err := jailer(strings.Fields(line)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", line, err, c.want)
		}
	}
}

func TestFirecrackerRefusesBadFlags(t *testing.T) {
	for _, line := range []string{"--socket s", "--id a --id a", "--api-sock"} {
		if err := firecracker(strings.Fields(line)); !errors.Is(err, errUsage) {
			t.Errorf("%s: got %v, want a usage error", line, err)
		}
	}
}
