//go:build linux

package run_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestExitCodes(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		ended(t, c.Run("true"), receipt.Exited, 0)
		ended(t, c.Run("false"), receipt.Exited, 1)
		ended(t, c.Sh("exit 255"), receipt.Exited, 255)
		ended(t, c.Sh("kill -TERM $$"), receipt.Signaled, 143)
		// The codes that hotcell also uses are told apart by the outcome.
		ended(t, c.Sh("exit 124"), receipt.Exited, 124)
		ended(t, c.Sh("kill -KILL $$"), receipt.Signaled, 137)
	})
}

func TestCommandThatCannotRun(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		c.Write("plain", "#!/bin/sh\n")
		for command, code := range map[string]int{"no-such-command": 127, "./absent": 127, "./plain": 126, "/usr": 126} {
			r := c.Run("-i", "plain", command)
			ended(t, r, receipt.Exited, code)
			says(t, r, command)
		}
	})
}

func TestBackgroundJobEndsWithTheCommand(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		duration := longSleep()
		promptly(t, c.Start(shell(c, "sleep "+duration+" & echo started"))).Expect(t, 0, "started\n")
		harness.Equal(t, "the number of survivors", sleepers(c, duration), 0)
	})
}

func TestForksUnderWayEndWithTheCommand(t *testing.T) {
	// With so many mappings, each chain spends most of its time inside a fork.
	const program = `import mmap, os, time
maps = [mmap.mmap(-1, 4096) for _ in range(20000)]
end = time.time() + 40
for _ in range(2):
    if os.fork() == 0:
        while time.time() < end and os.fork() == 0:
            pass
        os._exit(0)
open("result", "w").close()
time.sleep(0.2)
os._exit(0)`
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		r := c.Run("-o", "result", python, "-c", program).Expect(t, 0, "")
		harness.Equal(t, "the number of exports", len(r.Receipt.Exports), 1)
	})
}

func TestOrphansAreReaped(t *testing.T) {
	// A zombie keeps its folder in /proc.
	const script = `for i in $(seq 40); do (true & echo $!); done >pids
		for pid in $(cat pids); do while test -e /proc/$pid; do sleep 0.05; done; done
		wc -l <pids`
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		c.Sh(script, "--timeout", patience.String()).Expect(t, 0, "40\n")
	})
}

func TestSignalCancelsAndStillExports(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
			duration := longSleep()
			cmd := shell(c, fmt.Sprintf("echo %d >partial; setsid sleep %s & echo ready; exec sleep %[2]s", sig, duration), "-o", "partial")
			wait := startReady(t, c, cmd)
			eventually(func() bool { return sleepers(c, duration) >= 2 })
			harness.Must(t, cmd.Process.Signal(sig))
			r := promptly(t, wait)
			ended(t, r, receipt.Canceled, 128+int(sig))
			exported(t, c, r, "partial")
			harness.Equal(t, "the export", read(t, c.Dir, "out/partial"), fmt.Sprintf("%d\n", sig))
			harness.Equal(t, "the number of survivors", sleepers(c, duration), 0)
		}
	})
}

func TestCanceledCommandMayTidyUp(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		cmd := shell(c, "trap ': >saved; exit 9' TERM; sleep 100 & echo ready; wait", "-o", "saved")
		wait := startReady(t, c, cmd)
		harness.Must(t, cmd.Process.Signal(syscall.SIGTERM))
		r := wait()
		ended(t, r, receipt.Canceled, 9)
		exported(t, c, r, "saved")
	})
}

func TestWorkloadDiesWithHotcell(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		duration := longSleep()
		cmd := shell(c, "setsid sleep "+duration+" & echo ready; wait")
		wait := startReady(t, c, cmd)
		runs := filepath.Join(c.State, "runs")
		c.Run("true").Expect(t, 0, "")
		live := files(t, runs)
		if len(live) != 1 || !eventually(func() bool { return sleepers(c, duration) >= 1 }) {
			t.Fatalf("another run disturbed a live one: the records are %q", live)
		}

		harness.Must(t, cmd.Process.Kill())
		wait()
		if !eventually(func() bool { return sleepers(c, duration) == 0 }) {
			t.Fatal("the workload survived")
		}
		harness.Equal(t, "the next run's stderr", c.Run("true").Expect(t, 0, "").Stderr, "")
		if left := slices.Concat(files(t, runs), c.Leftovers(live), foldersOf(live[0])); len(left) > 0 {
			t.Errorf("the next run left %q", left)
		}
		harness.Contains(t, read(t, c.State, "receipts", live[0]+".json"), `"outcome": "failed"`)
	})
}

func TestForeignFilesAmongTheRecordsSurvive(t *testing.T) {
	harness.Each(t, func(t *testing.T, c *harness.Caller) {
		c.Run("true").Expect(t, 0, "")
		runs := filepath.Join(c.State, "runs")
		host(t, runs, "echo mine >notes.txt; echo '{}' >result.json; : >empty")
		c.Own(runs)
		harness.Equal(t, "stderr", c.Run("true").Expect(t, 0, "").Stderr, "")
		harness.Equal(t, "the files", host(t, runs, "cat empty notes.txt result.json"), "mine\n{}\n")
	})
}

func TestWorkloadDiesWithHotcellInMidOutput(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		duration, rounds := longSleep(), 40
		if testing.Short() || c.Tier == contract.GVisor {
			rounds = 5
		}
		for range rounds {
			reader, writer := pipe(t)
			cmd := shell(c, "setsid sleep "+duration+" & yes")
			cmd.Stdout = writer
			wait := c.Start(cmd)
			harness.Must(t, writer.Close())
			_, err := reader.Read(make([]byte, 1))
			harness.Must(t, errors.Join(err, cmd.Process.Kill()))
			wait()
		}
		if !eventually(func() bool { return sleepers(c, duration) == 0 }) {
			t.Errorf("%d of %d workloads survived", sleepers(c, duration), rounds)
		}
		c.Run("true").Expect(t, 0, "")
	})
}
