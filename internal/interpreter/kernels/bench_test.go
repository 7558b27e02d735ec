//go:build linux

package kernels_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
)

// BenchmarkFork sets a forked kernel's first DataFrame beside that of a bare fork, which only
// makes the frame, and of one that also takes its repr.
func BenchmarkFork(b *testing.B) {
	needLibraries(b)
	cmd := exec.Command(python(), "testdata/measure.py", strconv.Itoa(b.N))
	cmd.Stdin, cmd.Stderr = bytes.NewReader(kernels.PythonModule()), os.Stderr
	cmd.Env = []string{"HOME=" + b.TempDir(), "OPENBLAS_NUM_THREADS=1"}
	out, err := cmd.Output()
	var medians map[string]float64
	if err != nil || json.Unmarshal(out, &medians) != nil {
		b.Fatalf("%v: %s", err, out)
	}
	for unit, median := range medians {
		b.ReportMetric(median, unit)
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkStart takes each kernel from nothing to the end of its first cell, beside its
// interpreter doing nothing.
func BenchmarkStart(b *testing.B) {
	for l, idle := range map[kernels.Language][]string{
		kernels.Python:     {python(), "-c", "1"},
		kernels.JavaScript: {"node", "-e", "1"},
		kernels.Bash:       {"bash", "-c", ":"},
	} {
		b.Run(string(l)+"/kernel", func(b *testing.B) {
			for b.Loop() {
				k := start(b, l, idle[0])
				k.run("1")
				b.StopTimer()
				k.stdin.Close()
				_ = k.cmd.Wait()
				b.StartTimer()
			}
		})
		b.Run(string(l)+"/idle", func(b *testing.B) {
			for b.Loop() {
				cmd := exec.Command(idle[0], idle[1:]...)
				cmd.Env = []string{"LANG=C.UTF-8"}
				if err := cmd.Run(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
