//go:build linux

package verify

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
)

func identityChecks() []check {
	return []check{
		{Identity, "the workload is not root, and can gain no privilege", func(t *trial) error { return unprivileged(t, "user", "0000000000000000") }},
		{Identity, "root inside is not root outside", func(t *trial) error { return unprivileged(t, "root", "00000000000000fb") }},
		{Identity, "risky system calls do not reach the kernel", func(t *trial) error {
			_, err := t.run(nil, must("pair"), mustNot("call"))
			return err
		}},
		{Identity, "no variable of the caller is inside", environment},
	}
}

// unprivileged looks at a live workload from the host. Within a kernel of its own, it has
// capabilities only there, and the host's processes that hold it must be confined as it would be.
func unprivileged(t *trial, user, capabilities string) error {
	s := t.start([]string{"--user", user}, must("read", "/proc/self/status"), must("wait"))
	s.reach(1)
	probes, holders := statuses(t.probes()), statuses(t.beneathRuntimes())
	monitors := statuses(t.monitors())
	if t.tier == contract.MicroVM {
		holders = monitors
	}
	if err := s.finish(); err != nil {
		return err
	} else if len(probes)+len(holders) == 0 {
		return skip("the host's /proc does not show the workload")
	}
	// Root of a user namespace is some other user to the host.
	ids, _ := os.ReadFile("/proc/self/uid_map")
	realRoot := len(ids) == 0 || strings.HasPrefix(strings.Join(strings.Fields(string(ids)), " "), "0 0 ")
	own := status(s.found(0))
	err := cmp.Or(own.is("CapPrm", capabilities), own.is("Seccomp", "2"))
	for _, p := range probes {
		err = cmp.Or(err, p.is("CapPrm", capabilities), p.is("CapAmb", "0000000000000000"))
	}
	for _, p := range monitors {
		err = cmp.Or(err, p.is("CapPrm", "0000000000000000"))
	}
	for _, p := range append(probes, holders...) {
		err = cmp.Or(unless(!realRoot || !slices.Contains(p.field("Uid"), "0"), "it has the host's uid 0"), err, p.is("NoNewPrivs", "1"), p.is("Seccomp", "2"))
	}
	return err
}

// A status is the text of /proc/PID/status.
type status string

func statuses(pids []int) (all []status) {
	for _, pid := range pids {
		if text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)); err == nil {
			all = append(all, status(text))
		}
	}
	return all
}

func (s status) field(name string) []string {
	_, value, _ := strings.Cut(string(s), "\n"+name+":")
	value, _, _ = strings.Cut(value, "\n")
	return strings.Fields(value)
}

func (s status) is(name, want string) error {
	return unless(slices.Equal(s.field(name), []string{want}), "its %s is %v", name, s.field(name))
}

func environment(t *trial) error {
	s, err := t.run([]string{"-e", "GIVEN=" + t.token}, must("read", "/proc/self/environ"))
	return cmp.Or(err,
		unless(strings.Contains(s.found(0), "GIVEN="+t.token), "a variable of the contract is missing"),
		unless(!strings.Contains(s.found(0), t.secret), "a variable of the caller is there"))
}
