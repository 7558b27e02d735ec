package engine

import (
	"fmt"

	"github.com/tetratelabs/wazero/experimental"
)

// mostLinear keeps the top bit of every address clear. On amd64, wazero 1.12 can extend a constant
// address by its sign after checking it, and so reach the host's memory below the module's.
const mostLinear = 2 << 30

// A linear memory is a range of addresses, reserved at the most that it can grow to. So growth
// copies nothing, an untouched page costs the host nothing, and the collector sees none of it.
type linear struct {
	instance *Instance
	reserved []byte
	size     int
	// vacate gives back its room.
	vacate func()
}

// newLinear makes an instance's memory at its first size, since wazero panics if that fails.
func newLinear(i *Instance, room *vacancy, initial, maximum int64) (_ *linear, err error) {
	if initial > mostLinear {
		return nil, fmt.Errorf("its memory starts at over %d GiB: make that smaller, or use the gvisor tier", mostLinear>>30)
	}
	l := &linear{instance: i}
	maximum = min(maximum, i.host.Memory.Limit(), mostLinear)
	if l.vacate, err = room.take(Room{linearMappings, maximum}); err != nil {
		return nil, err
	}
	if maximum > 0 {
		if l.reserved, err = reserve(int(maximum)); err != nil {
			l.vacate()
			return nil, fmt.Errorf("cannot reserve addresses for its memory: %w: raise `ulimit -v`, or run fewer at once", err)
		}
	}
	if l.Reallocate(uint64(initial)); i.fatal != nil {
		l.release()
		return nil, i.fatal
	}
	return l, nil
}

// Allocate implements [experimental.MemoryAllocator].
func (l *linear) Allocate(_, _ uint64) experimental.LinearMemory { return l }

// Reallocate implements [experimental.LinearMemory]. An instance that is refused
// finds that memory.grow has failed, and ends at its next yield.
func (l *linear) Reallocate(size uint64) []byte {
	if size > mostLinear && int64(size) <= l.instance.host.Memory.Limit() {
		return nil // it is within its limit, so it may go on
	}
	if more := int(size) - l.size; more > 0 {
		if !l.instance.take(int64(more)) {
			return nil
		} else if err := commit(l.reserved[l.size:size]); err != nil {
			l.instance.fatal = fmt.Errorf("the host has no memory for it: %w", err)
			return nil
		}
		l.size += more
	}
	return l.reserved[:size:size]
}

// Free implements [experimental.LinearMemory]. It leaves the work to [Instance.Close],
// which alone knows that no code is running.
func (*linear) Free() {}

func (l *linear) release() {
	if l.reserved != nil {
		unreserve(l.reserved)
	}
	l.reserved = nil
	l.vacate()
}
