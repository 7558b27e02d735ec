//go:build linux

package verify

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/verify/probe"
)

func resourceChecks() []check {
	return []check{
		{Resources, "a job within its limits finishes", unlessStarved(ordinaryJob)},
		{Resources, "memory is bounded", func(t *trial) error {
			return stopped(t, receipt.Memory, []string{"--memory", "96m"}, must("allocate", "16"), may("allocate", "256"), may("sleep", "5"))
		}},
		{Resources, "CPU time is bounded", cpuTime},
		{Resources, "elapsed time is bounded", func(t *trial) error {
			return stopped(t, receipt.Timeout, []string{"--timeout", "500ms"}, may("sleep", "8"))
		}},
		{Resources, "the CPU rate is bounded", cpuRate},
		{Resources, "processes are bounded", unlessStarved(func(t *trial) error { return counted(t, "--pids", 32, "fork") })},
		{Resources, "open files are bounded", func(t *trial) error { return counted(t, "--open-files", 32, "open") }},
		{Resources, "disk blocks are bounded", func(t *trial) error { return filled(t, []string{"--disk", "8m"}, "32", "1024") }},
		{Resources, "inodes are bounded", func(t *trial) error { return filled(t, []string{"--inodes", "50"}, "200", "0") }},
		{Resources, "the disk rate is bounded", diskRate},
		{Resources, "output is bounded", output},
	}
}

// unlessStarved repeats a check whose probe was starved under a tight limit on processes. Go may
// want a thread just when the limit is reached, and the caller's other programs can use up an rlimit.
func unlessStarved(check func(*trial) error) func(*trial) error {
	return func(t *trial) error {
		const tries = 5
		err := check(t)
		for try := 1; try < tries && err != nil && t.last.starved(); try++ {
			err = check(t)
		}
		return err
	}
}

// starved reports whether the probe was denied a thread or a process that it needed.
func (s *sandbox) starved() bool {
	return strings.Contains(s.stderr.String(), "fatal error: newosproc") ||
		slices.ContainsFunc(s.results, func(r probe.Result) bool { return strings.Contains(r.Text, unix.EAGAIN.Error()) })
}

func ordinaryJob(t *trial) error {
	s, err := t.run([]string{"--memory", "128m", "--pids", "64", "--disk", "16m", "--inodes", "50", "--open-files", "64", "--cpu-time", "30s", "--max-output", "1m"}, must("work"))
	return cmp.Or(err, unless(s.found(0) == fmt.Sprintf("%x", sha256.Sum256(make([]byte, 8<<20))) && s.receipt.ExitCode == 0,
		"it gave %q, with outcome %s", s.found(0), s.receipt.Outcome))
}

// stopped expects a limit to end a probe before its last step is done.
func stopped(t *trial, outcome receipt.Outcome, flags []string, steps ...step) error {
	s, err := t.run(flags, steps...)
	return cmp.Or(err,
		unless(!s.reach(len(steps)), "the workload went past the limit and finished"),
		unless(s.receipt.Outcome == outcome, "the outcome is %s", s.receipt.Outcome))
}

// counted expects a probe to get some of a thing, and no more than the limit.
func counted(t *trial, flag string, limit int, attempt string) error {
	s, err := t.run([]string{flag, strconv.Itoa(limit)}, must(attempt, strconv.Itoa(6*limit)))
	got, _ := strconv.Atoi(s.found(0))
	// An rlimit counts the caller's other processes, which come and go.
	most := limit
	if s.receipt.Limits[contract.Limit(flag[2:])].BestEffort != "" {
		most = 4 * limit
	}
	return cmp.Or(err, unless(got > 0 && got <= most, "the workload got %d under a limit of %d", got, limit))
}

// filled expects a probe that writes too many files to be refused or killed.
func filled(t *trial, flags []string, files, kibibytes string) error {
	s := t.start(flags, must("fill", "2", kibibytes), may("fill", files, kibibytes), may("wait"))
	// If the writes succeed, a watcher gets a moment to notice.
	if s.reach(2) && s.results[2].OK {
		defer time.AfterFunc(5*time.Second, func() { _ = s.stdin.Close() }).Stop()
		s.reach(3)
	}
	err := s.finish()
	refused := s.reach(2) && !s.results[2].OK
	return cmp.Or(err, unless(refused || s.receipt.Outcome == receipt.Disk && !s.reach(3), "the workload went past the limit and finished"))
}

func diskRate(t *trial) error {
	var stat unix.Stat_t
	if unix.Stat(t.dir, &stat) != nil || unix.Major(stat.Dev) == 0 {
		return skip("the temporary folder is not on a block device: set TMPDIR to one that is")
	}
	content := make([]byte, 4<<20)
	_, _ = rand.Read(content) // it never fails
	file := filepath.Join(t.dir, "blocks")
	copy(content, "#!/bin/sh\n")
	t.made(writeFile(file, content, 0o755))
	read := func(flags ...string) (time.Duration, error) {
		// Not every wall passes a direct read on, and an input would be cached by its hashing.
		t.made(evict(file))
		s, err := t.run(append(flags, t.lend(file)...), must("read-disk", file))
		took, _ := time.ParseDuration(s.found(0))
		return took, err
	}
	limited, err := read("--io", "2m")
	if err = cmp.Or(err, unless(limited > 1200*time.Millisecond, "4 MiB at 2 MiB a second took %v", limited)); err != nil {
		return err
	}
	if free, err := read(); err != nil || free > limited/2 {
		return skip("the disk is too slow just now to tell a limit from it")
	}
	return nil
}

// evict takes a file out of the page cache.
func evict(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close())
}

func output(t *trial) error {
	s, err := t.run([]string{"--max-output", "1m"}, may("flood", "8"), may("sleep", "5"))
	got := bytes.Count(s.stderr.Bytes(), []byte{0})
	return cmp.Or(err, unless(got > 1<<19 && got <= 1<<20 && s.receipt.Outcome == receipt.Output, "%d bytes came out, with outcome %s", got, s.receipt.Outcome))
}
