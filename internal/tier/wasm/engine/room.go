package engine

import (
	"errors"
	"math"
	"os"
	"strconv"
	"strings"
	"sync"
)

// ErrNoRoom means that the process has too many instances or modules, of all sandboxes together.
var ErrNoRoom = errors.New("hotcell is running all the modules that it has mappings and addresses for: try again once some have ended, or raise vm.max_map_count")

// A Room is an amount of the process's address space. Go's runtime ends a process that has run
// out, and a sandbox's memory is no bound on it: an instance can be charged as little as 100 KiB.
type Room struct{ Mappings, Addresses int64 }

// The mappings of a linear memory, used and unused, and of a loaded module's code, rounded up.
const linearMappings, moduleMappings = 2, 8

// defaultRoom leaves the rest of hotcell a quarter of its mappings and half of its addresses.
func defaultRoom() Room {
	r := Room{Mappings: math.MaxInt64, Addresses: 64 << 40}
	text, _ := os.ReadFile("/proc/sys/vm/max_map_count") // only Linux has such a bound
	if most, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
		r.Mappings = most / 4 * 3
	}
	return r
}

// vacancy is the room that is left.
type vacancy struct {
	mu   sync.Mutex
	left Room
}

// take returns what gives the room back, which is safe to repeat.
func (v *vacancy) take(r Room) (give func(), err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if r.Mappings > v.left.Mappings || r.Addresses > v.left.Addresses {
		return nil, ErrNoRoom
	}
	v.left = Room{v.left.Mappings - r.Mappings, v.left.Addresses - r.Addresses}
	return sync.OnceFunc(func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.left = Room{v.left.Mappings + r.Mappings, v.left.Addresses + r.Addresses}
	}), nil
}
