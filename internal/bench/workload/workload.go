// Package workload is the work whose speed `hotcell bench` compares.
//
// It is written twice, step for step: in Go, which every Linux sandbox runs as hotcell's own binary,
// and as a module for the wasm tier, since the binary is no module and its user has no compiler.
package workload

import (
	"encoding/binary"
	"fmt"
	"time"
)

// Command is the first argument that makes hotcell the workload.
const Command = "bench-workload"

const (
	// seeks is how many system calls are timed. Each asks for the offset of an open file.
	seeks = 20_000
	// files is how often a file of fileSize is made, written, closed, opened, read, closed and removed.
	files, fileSize, fileName = 200, 4096, "bench.tmp"
	// sieves is how often the primes below sieveSize are found.
	sieves, sieveSize, primes = 5, 1 << 20, 82025
)

// A result is all that a workload writes. It is not text, since a module has nothing to print a number with.
type result struct {
	// Clock has the nanoseconds before the first part, and after each.
	Clock [4]uint64
	// Primes and BytesRead show that the work was done.
	Primes, BytesRead uint32
}

// Times has how long the system calls, the files and the sieves took, and how many there were of each.
type Times [3]struct {
	Took  time.Duration
	Steps int
}

// Read checks what a workload wrote, and returns its times.
func Read(output []byte) (times Times, _ error) {
	var r result
	if n, err := binary.Decode(output, binary.LittleEndian, &r); err != nil || n != len(output) {
		return Times{}, fmt.Errorf("the workload wrote %.100q, which is no result", output)
	} else if r.Primes != primes || r.BytesRead != files*fileSize {
		return Times{}, fmt.Errorf("the workload found %d primes and read %d bytes, and not %d and %d", r.Primes, r.BytesRead, primes, files*fileSize)
	}
	for i, steps := range [...]int{seeks, files, sieves} {
		if times[i].Took, times[i].Steps = time.Duration(r.Clock[i+1]-r.Clock[i]), steps; times[i].Took <= 0 {
			return Times{}, fmt.Errorf("the sandbox's clock did not advance: it read %v", r.Clock)
		}
	}
	return times, nil
}
