//go:build linux

package run_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestBytesThatAreNotText(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		c.Run("printf", `a\377\376\000b`).Expect(t, 0, "a\xff\xfe\x00b")
		c.Run("printf", "[%s]", "\xff\xc0", "", "a b\n", "--memory").Expect(t, 0, "[\xff\xc0][][a b\n][--memory]")
		c.Sh(`printf %s "$V"`, "-e", "V=\xfe=\n").Expect(t, 0, "\xfe=\n")
	})
}

func TestLargeBinaryStreams(t *testing.T) {
	data := noise(12*mib + 1)
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		cmd := shell(c, "tee /dev/stderr")
		cmd.Stdin = strings.NewReader(data)
		r := c.Start(cmd)()
		harness.Equal(t, "the exit code", r.Code, 0)
		harness.Equal(t, "the hash of stdout", digest(r.Stdout), digest(data))
		harness.Equal(t, "the hash of stderr", digest(r.Stderr), digest(data))
	})
}

func TestMergedOutputKeepsItsOrder(t *testing.T) {
	var want strings.Builder
	for i := range 500 {
		fmt.Fprintf(&want, "out %d\nerr %d\n", i, i)
	}
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		var both strings.Builder
		cmd := shell(c, "for i in $(seq 0 499); do echo out $i; echo err $i >&2; done")
		cmd.Stdout, cmd.Stderr = &both, &both
		harness.Equal(t, "the exit code", c.Start(cmd)().Code, 0)
		if !strings.HasSuffix(both.String(), want.String()) {
			t.Errorf("out of order: %.1000q", &both)
		}
	})
}

func TestStdioCanBeReopened(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		for _, user := range byTier(c, []string{"user", "root"}, []string{"user"}) {
			cmd := shell(c, "cat /dev/stdin >/dev/stdout && echo again >/dev/fd/1 && echo err >/dev/stderr", "--user", user)
			cmd.Stdin = strings.NewReader("in\n")
			harness.Equal(t, "stderr", c.Start(cmd)().Expect(t, 0, "in\nagain\n").Stderr, "err\n")
		}
	})
}

func TestStdinNeverHoldsARunUp(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		open := c.Command("run", "echo", "ok")
		open.Stdin, _ = pipe(t)
		promptly(t, c.Start(open)).Expect(t, 0, "ok\n")

		promptly(t, c.Start(c.Command("run", "cat"))).Expect(t, 0, "")

		zeros, err := os.Open("/dev/zero")
		harness.Must(t, err)
		defer zeros.Close()
		endless := c.Command("run", "head", "-c", "2")
		endless.Stdin = zeros
		promptly(t, c.Start(endless)).Expect(t, 0, "\x00\x00")
	})
}

func TestReaderThatLeavesBreaksThePipe(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		reader, writer := pipe(t)
		cmd := c.Command("run", "yes")
		cmd.Stdout = writer
		wait := c.Start(cmd)
		harness.Must(t, writer.Close())
		line, err := bufio.NewReader(reader).ReadString('\n')
		harness.Must(t, errors.Join(err, reader.Close()))
		harness.Equal(t, "the first line", line, "y\n")
		r := wait()
		ended(t, r, receipt.Signaled, 128+int(syscall.SIGPIPE))
		harness.Equal(t, "stderr", r.Stderr, "")
	})
}

func TestStalledReaderDoesNotDelayTheTimeout(t *testing.T) {
	mostlyWaits(t)
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		duration := longSleep()
		reader, writer := pipe(t)
		cmd := shell(c, "trap '' TERM; sleep "+duration+" & exec yes", "--timeout", "1s")
		cmd.Stdout = writer
		wait := c.Start(cmd)
		harness.Must(t, writer.Close())
		if !eventually(func() bool { return sleepers(c, duration) >= 1 }) {
			t.Fatal("the workload never started")
		}
		if !eventually(func() bool { return sleepers(c, duration) == 0 }) {
			t.Error("the workload outlived its timeout")
		}
		n, err := io.Copy(io.Discard, reader)
		harness.Must(t, err)
		r := wait()
		ended(t, r, receipt.Timeout, 124)
		harness.Equal(t, "the output's meter", r.Receipt.Usage.OutputBytes, n)
	})
}

// stalled returns a FIFO that nobody reads, and a way to leave no room in it.
func stalled(t *testing.T, c *harness.Caller) (fifo *os.File, fill func()) {
	t.Helper()
	path := filepath.Join(c.Dir, "fifo")
	harness.Must(t, syscall.Mkfifo(path, 0o600))
	fifo, err := os.OpenFile(path, os.O_RDWR, 0)
	harness.Must(t, err)
	t.Cleanup(func() { _ = fifo.Close() })
	return fifo, func() {
		filler, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
		harness.Must(t, err)
		defer syscall.Close(filler)
		for err == nil {
			_, err = syscall.Write(filler, []byte{0})
		}
	}
}

func TestSignalEndsARunWhoseReaderHasStalled(t *testing.T) {
	mostlyWaits(t)
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		fifo, fill := stalled(t, c)
		// The export that matches nothing gives hotcell something to say.
		cmd := shell(c, "sleep 100 & yes", "--receipt", "r.json", "-o", "absent")
		cmd.Stdout, cmd.Stderr = fifo, fifo
		wait := c.Start(cmd)
		if !eventually(func() bool { waiting, _ := unix.IoctlGetInt(int(fifo.Fd()), unix.TIOCINQ); return waiting > 4096 }) {
			t.Fatal("the workload never started")
		}
		fill()
		harness.Must(t, cmd.Process.Signal(syscall.SIGTERM))
		ended(t, promptly(t, wait), receipt.Canceled, 143)
		harness.Contains(t, read(t, c.Dir, "r.json"), `"outcome": "canceled"`)
	})
}

func TestSignalEndsARunWhoseNoticeNobodyReads(t *testing.T) {
	harness.SameOnEveryKernel(t)
	c := harness.New(t)
	fifo, fill := stalled(t, c)
	fill()
	cmd := shell(c, "true", "--tier=process") // which always has a notice
	cmd.Stderr = fifo
	wait := c.Start(cmd)
	eventually(func() bool { records, _ := os.ReadDir(filepath.Join(c.State, "runs")); return len(records) > 0 })
	time.Sleep(200 * time.Millisecond)
	harness.Must(t, cmd.Process.Signal(syscall.SIGTERM))
	ended(t, promptly(t, wait), receipt.Canceled, 143)
}

func TestLateSignalDoesNotHideATimeout(t *testing.T) {
	mostlyWaits(t)
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		duration := longSleep()
		fifo, fill := stalled(t, c)
		fill()
		// hotcell outlives the workload, since it has output to deliver.
		cmd := shell(c, "echo pending; exec sleep "+duration, "--timeout", "1s")
		cmd.Stdout = fifo
		wait := c.Start(cmd)
		if !eventually(func() bool { return sleepers(c, duration) >= 1 }) || !eventually(func() bool { return sleepers(c, duration) == 0 }) {
			t.Fatal("the workload did not start and end")
		}
		harness.Must(t, cmd.Process.Signal(syscall.SIGTERM))
		ended(t, promptly(t, wait), receipt.Timeout, 124)
	})
}

func TestSignalInATimeoutsGraceIsNotLost(t *testing.T) {
	harness.NeedTier(t, contract.Container) // the host must see the workload take the signal
	harness.SameOnEveryKernel(t)
	mostlyWaits(t)
	c := harness.New(t)
	duration := longSleep()
	fifo, fill := stalled(t, c)
	fill()
	cmd := shell(c, "trap 'exec sleep "+duration+"' TERM; echo pending; while :; do sleep 0.05; done 2>/dev/null", "--timeout", "1s")
	cmd.Stdout = fifo
	wait := c.Start(cmd)
	if !eventually(func() bool { return sleepers(c, duration) >= 1 }) {
		t.Fatal("the workload did not outlast its timeout")
	}
	harness.Must(t, cmd.Process.Signal(syscall.SIGTERM))
	ended(t, promptly(t, wait), receipt.Timeout, 124)
}

func TestStdoutOnAFullDisk(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	harness.Must(t, err)
	defer full.Close()
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		for script, code := range map[string]int{"echo lost": 125, "exec yes": 128 + int(syscall.SIGPIPE)} {
			cmd := shell(c, script)
			cmd.Stdout = full
			says(t, c.Start(cmd)().Expect(t, code, ""), "output", "no space left")
		}
	})
}

func TestNormalRunAddsNoWords(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		c.Write("in", "data")
		r := c.Sh("cp in result; printf out; printf err >&2; exit 3", "-i", "in", "-o", "result").Expect(t, 3, "out")
		harness.Equal(t, "stderr", r.Stderr, "err")
		harness.Equal(t, "there being a notice", r.Notice != "", c.Tier == contract.Process || r.Receipt.Limits[contract.LimitMemory].BestEffort != "" ||
			r.Receipt.Limits[contract.LimitPids].BestEffort != "")
	})
}

func TestOwnWordsStartALine(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		for _, script := range []string{"printf half >&2", "echo half >&2"} {
			if r := c.Sh(script, "-o", "absent"); !strings.HasPrefix(r.Stderr, "half\nhotcell: ") {
				t.Errorf("%s: stderr is %q", script, r.Stderr)
			}
		}
		var both strings.Builder
		cmd := shell(c, "printf half", "-o", "absent")
		cmd.Stdout, cmd.Stderr = &both, &both
		c.Start(cmd)()
		harness.Contains(t, both.String(), "half\nhotcell: ")
	})
}
