//go:build linux

package agent

import (
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
)

// shedOnRequest kills the workload's largest process whenever the host writes to the console,
// which is the agent's stderr. The host can tell that a sandbox with a kernel of its own has too
// much memory, but not which process has it. If this does not help, the host kills them all.
func shedOnRequest() {
	// Requests that have piled up are one.
	requests := make([]byte, 512)
	for _, err := os.Stderr.Read(requests); err == nil; _, err = os.Stderr.Read(requests) {
		if pid := largestProcess(); pid != 0 {
			_ = unix.Kill(pid, unix.SIGKILL) // it may have ended
		}
	}
}

func largestProcess() (largest int) {
	pids, _ := proctree.Pids() // with none, the host's own limit is next
	most := 0
	for _, pid := range pids {
		var size, resident int
		pages, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/statm")
		if _, _ = fmt.Sscan(string(pages), &size, &resident); pid != os.Getpid() && resident > most {
			largest, most = pid, resident
		}
	}
	return largest
}
