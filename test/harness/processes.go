//go:build linux

package harness

import (
	"bytes"
	"fmt"
	"os"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
)

// Processes lists the host's processes that have some text in one of their files in /proc.
func Processes(file, text string) []int {
	pids, _ := proctree.Pids()
	return slices.DeleteFunc(pids, func(pid int) bool {
		content, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/", file))
		return !bytes.Contains(content, []byte(text))
	})
}
