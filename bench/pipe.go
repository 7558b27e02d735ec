//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/bench"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
)

const pipeBytes = 1 << 30

// pipe times 1 GiB through cat, between a producer and a consumer.
func (b *suite) pipe() error {
	var native, sandboxed []time.Duration
	var memory int64
	for range 5 {
		took, _, err := through("cat")
		if err != nil {
			return err
		}
		native = append(native, took)
		took, peak, err := through(b.hotcell, "run", "--max-output", "none", "--", "cat")
		if err != nil {
			return err
		}
		sandboxed, memory = append(sandboxed, took), max(memory, peak)
	}
	speed := func(times []time.Duration) float64 { return (pipeBytes >> 20) / percentile(times, 50) * 1000 }
	fmt.Println("| 1 GiB through `cat` | Median, MiB/s | Ratio | Peak memory of hotcell and its agent, MiB |\n|---|---|---|---|")
	fmt.Printf("| native | %.0f | 1.00 | |\n", speed(native))
	fmt.Printf("| hotcell | %.0f | %.2f | %.0f |\n\n", speed(sandboxed), speed(sandboxed)/speed(native), float64(memory)/(1<<20))
	return nil
}

// through pipes the bytes through a command. It returns the time taken, and the
// sum of the peak resident memory of the command and its children.
func through(argv ...string) (took time.Duration, memory int64, err error) {
	middle := exec.Command(argv[0], argv[1:]...)
	middle.Stderr = os.Stderr
	in, err1 := middle.StdinPipe()
	out, err2 := middle.StdoutPipe()
	began := time.Now()
	if err := errors.Join(err1, err2, middle.Start()); err != nil {
		return 0, 0, err
	}
	produce := exec.Command("dd", "if=/dev/zero", "bs=128K", "count="+strconv.Itoa(pipeBytes>>17), "status=none")
	consume := exec.Command("dd", "of=/dev/null", "bs=128K", "count="+strconv.Itoa(pipeBytes), "iflag=count_bytes,fullblock", "status=none")
	produce.Stdout, consume.Stdin = in, out
	err = errors.Join(produce.Start(), consume.Run(), produce.Wait())
	// The command lives until its stdin is closed.
	paused := time.Now()
	memory = peakMemory(middle.Process.Pid)
	began = began.Add(time.Since(paused))
	err = errors.Join(err, in.Close(), middle.Wait())
	return time.Since(began), memory, err
}

func peakMemory(pid int) (total int64) {
	tree, _ := proctree.Tree(pid)
	for _, p := range tree {
		if p.Pid == pid || p.Parent == pid {
			total += bench.BytesIn(fmt.Sprintf("/proc/%d/status", p.Pid), "VmHWM")
		}
	}
	return total
}
