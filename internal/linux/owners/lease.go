//go:build linux

package owners

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Root gives each sandbox a block of [Count] host ids from a range that is above those
// of users, of useradd's subordinate ids and of systemd's containers.
const (
	poolStart = 0x70000000
	blocks    = 4094
)

// Pool returns the first of the ids that are leased, and the one after the last.
func Pool() (first, end int) { return poolStart, poolStart + blocks*Count }

// A Lease is a block of host ids that no other sandbox has. It is held by the
// name of an abstract socket, which the kernel frees however hotcell ends.
type Lease struct {
	First  int
	socket int
}

// LeaseIDs returns a block if the caller is root, and nil if a sandbox may have
// the caller's own id. So no sandbox is ever the host's root.
func LeaseIDs() (*Lease, error) {
	if lease, err := mayLease(); !lease {
		return nil, err
	}
	return leaseBlock()
}

// LeasesIDs reports whether sandboxes get ids that own nothing on the host.
func LeasesIDs() bool {
	lease, _ := mayLease() // LeaseIDs reports the error
	return lease
}

var mayLease = sync.OnceValues(func() (bool, error) {
	if os.Geteuid() != 0 {
		return false, nil
	}
	own, err := os.ReadFile("/proc/self/uid_map")
	if errors.Is(err, fs.ErrNotExist) {
		return true, nil // the kernel has no user namespaces, so all ids are ours
	}
	pool, realRoot := readOwnMap(string(own))
	if !pool && realRoot {
		err = errors.New("hotcell is the host's root in a user namespace with no ids to spare, and a sandbox must not be root: run it as another user")
	}
	return pool, err
})

// readOwnMap reads the caller's own uid_map: whether it holds the pool, and whether
// its root is the root of the namespace above.
func readOwnMap(uidMap string) (pool, realRoot bool) {
	for line := range strings.Lines(uidMap) {
		var inside, outside, count int
		if _, err := fmt.Sscan(line, &inside, &outside, &count); err == nil {
			pool = pool || inside <= poolStart && inside+count >= poolStart+blocks*Count
			realRoot = realRoot || inside == 0 && outside == 0
		}
	}
	return pool, realRoot
}

func leaseBlock() (*Lease, error) {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot lease ids: %w", err)
	}
	start := rand.IntN(blocks) //nolint:gosec // It only spreads the search.
	for i := range blocks {
		first := poolStart + (start+i)%blocks*Count
		if err = unix.Bind(socket, &unix.SockaddrUnix{Name: "@hotcell/ids/" + strconv.Itoa(first)}); err == nil {
			return &Lease{first, socket}, nil
		}
	}
	_ = unix.Close(socket)
	return nil, fmt.Errorf("cannot lease any of the %d blocks of ids: %w: wait for a sandbox to end", blocks, err)
}

// Release gives the block back. It is safe to repeat, and on nil.
func (l *Lease) Release() {
	if l != nil && l.socket != 0 {
		_ = unix.Close(l.socket)
		l.socket = 0
	}
}
