//go:build linux

package owners

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// fewest is the smallest range of subordinate ids that is of use: it reaches the
// first ordinary account.
const fewest = 1001

// OfCaller returns the scheme for sandboxes in which an ordinary caller is uid and gid.
func OfCaller(uid, gid int) Scheme {
	if LeasesIDs() {
		return Scheme{Kind: Literal}
	}
	return ofUser(uid, gid)
}

// ofUser returns the scheme of an ordinary user, who is uid and gid inside so
// that their own files keep their owner. The rest are their subordinate ids. It is
// [Flat] if the host lists too few, or could not map them.
func ofUser(uid, gid int) Scheme {
	subuid, _ := os.ReadFile("/etc/subuid") // a host without the files lists none
	if len(subuid) == 0 {
		return Scheme{}
	}
	subgid, _ := os.ReadFile("/etc/subgid")
	names := []string{strconv.Itoa(os.Geteuid())}
	if caller, err := user.Current(); err == nil {
		names = append(names, caller.Username)
	}
	s := Scheme{Subordinate, subordinateMap(string(subuid), names, uid, os.Geteuid()), subordinateMap(string(subgid), names, gid, os.Getegid())}
	if s.UIDs == nil || s.GIDs == nil || !helpersWork() {
		return Scheme{}
	}
	return s
}

// subordinateMap builds a map from the first range that a subuid or subgid file
// gives to any of names, and that is large enough.
func subordinateMap(file string, names []string, own, caller int) Map {
	for line := range strings.Lines(file) {
		name, numbers, _ := strings.Cut(line, ":")
		var first, count uint32
		if _, err := fmt.Sscanf(numbers, "%d:%d", &first, &count); err != nil || !slices.Contains(names, name) || first == 0 || int(count) < max(fewest, own) {
			continue
		}
		m := Map{{0, int(first), own}, {own, caller, 1}, {own + 1, int(first) + own, min(int(count), Count-1) - own}}
		return slices.DeleteFunc(m, func(r Range) bool { return r.Count == 0 })
	}
	return nil
}

// helpersWork reports whether the setuid helpers are there, and could gain their rights.
func helpersWork() bool {
	_, err := exec.LookPath("newuidmap")
	noNewPrivs, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	return err == nil && noNewPrivs == 0
}

// ErrHelper means that the host lists ids for the caller but will not map them.
var ErrHelper = errors.New("cannot map subordinate ids")

// WriteWithHelpers has the host's setuid helpers write the maps of a
// [Subordinate] scheme, both at once.
func (s Scheme) WriteWithHelpers(pid int) error {
	done := make(chan error)
	for helper, m := range map[string]Map{"newuidmap": s.UIDs, "newgidmap": s.GIDs} {
		go func() {
			done <- exec.Command(helper, append([]string{strconv.Itoa(pid)}, strings.Fields(m.String())...)...).Run()
		}()
	}
	if err := errors.Join(<-done, <-done); err != nil {
		return fmt.Errorf("%w: %w", ErrHelper, err)
	}
	return nil
}
