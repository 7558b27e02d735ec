//go:build linux

package verify

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/verify/wasmprobe"
)

// moduleChecks are those of the wasm tier. A module has no process, system call or socket to
// look at, so it shares only some with the other tiers, and has dangers of its own.
func moduleChecks() []check {
	timed := func(line ...string) func(*trial) error {
		return func(t *trial) error { return stopped(t, receipt.Timeout, []string{"--timeout", "300ms"}, may(line...)) }
	}
	refused := func(flags ...string) func(*trial) error {
		return func(t *trial) error {
			_, err := t.run(flags, must("hostname"))
			return cmp.Or(err, fmt.Errorf("%s was accepted, and nothing enforces it", strings.Join(flags, " ")))
		}
	}
	return []check{
		{Filesystem, "an input goes in and a result comes out", inputAndExport},
		{Filesystem, "no host file can be read", hostFile},
		{Filesystem, "no input or host file can be written or changed", moduleWrites},
		{Filesystem, "an export follows no link", moduleLinks},
		{Filesystem, "an export is no larger than the disk limit", exportSize},
		{Filesystem, "no descriptor is inherited", inheritedDescriptors},
		{Filesystem, "a workspace's changes leave only as a patch", workspaceChanges},
		{Filesystem, "what is excluded from a workspace stays unseen", excluded},
		{Filesystem, "what a sandbox writes to its image reaches no other", imageChanges},

		{Network, "a module has no socket, and no call that makes one", moduleSockets},

		{Identity, "a module cannot read outside its own memory", moduleBounds},
		{Identity, "no variable of the caller is inside", moduleEnvironment},
		{Identity, "root inside is not root outside", refused("--user", "root")},

		{Resources, "a job within its limits finishes", moduleJob},
		{Resources, "memory is bounded", func(t *trial) error {
			return stopped(t, receipt.Memory, []string{"--memory", "64m"}, must("allocate", "16"), may("allocate", "256"), may("sleep", "5"))
		}},
		{Resources, "the call stack counts as memory", func(t *trial) error {
			return stopped(t, receipt.Memory, []string{"--memory", "8m"}, must("descend", "1000"), may("descend", "1000000"), may("sleep", "5"))
		}},
		{Resources, "tables are bounded", func(t *trial) error {
			_, err := t.run(nil, must("table", "100"), mustNot("table", "10000000"))
			return err
		}},
		{Resources, "CPU time is bounded", func(t *trial) error {
			return stopped(t, receipt.CPUTime, []string{"--cpu-time", "200ms"}, must("loop", "1"), may("loop", "20000"))
		}},
		{Resources, "elapsed time is bounded in a loop", timed("loop", "20000")},
		{Resources, "elapsed time is bounded in a recursion", timed("recurse", "32")},
		{Resources, "elapsed time is bounded in a sleep", timed("sleep", "8")},
		{Resources, "the CPU rate is bounded", func(t *trial) error {
			s, err := t.run([]string{"--cpus", "0.1"}, must("spin", "160"))
			return cmp.Or(err, slowedToATenth(time.Duration(s.receipt.Usage.ElapsedSeconds*float64(time.Second)), &s.receipt))
		}},
		{Resources, "open files are bounded", func(t *trial) error {
			_, err := t.run([]string{"--open-files", "32"}, must("open", "24"), mustNot("open", "9"))
			return err
		}},
		{Resources, "disk blocks are bounded", func(t *trial) error { return filled(t, []string{"--disk", "8m"}, "32", "1024") }},
		{Resources, "inodes are bounded", func(t *trial) error { return filled(t, []string{"--inodes", "50"}, "200", "0") }},
		{Resources, "the disk rate is bounded", refused("--io", "2m")},
		{Resources, "output is bounded", output},

		{Lifecycle, "results are collected, and then all is destroyed", func(t *trial) error { return moduleEnds(t, 0, receipt.Exited) }},
		{Lifecycle, "a cancel ends a module that never yields", func(t *trial) error { return moduleEnds(t, syscall.SIGTERM, receipt.Canceled) }},
		{Lifecycle, "the next run cleans up after a crash of hotcell", func(t *trial) error { return moduleEnds(t, syscall.SIGKILL, "") }},

		{Tenancy, "a sandbox finds nothing of one beside it, or of an earlier one", moduleNeighbour},
	}
}

// module returns one that makes the steps.
func (t *trial) module(steps []step) []byte {
	attempts := [][]string{{"hostname"}}
	for _, step := range steps {
		attempts = append(attempts, step.line)
	}
	module, err := wasmprobe.Write(attempts)
	t.made(err)
	return module
}

// moduleProbe is [trial.nativeProbe] for a module, which it writes.
func (t *trial) moduleProbe(flags []string, steps []step) []string {
	file := filepath.Join(t.dir, fmt.Sprintf("probe-%d.wasm", len(t.cleanup)))
	t.made(os.WriteFile(file, t.module(steps), 0o600))
	if t.forked {
		t.unchecked = "the wasm tier has no Python to fork"
	}
	const inside = "/opt/probe.wasm"
	return slices.Concat([]string{"-i", file + ":" + inside}, flags, []string{"--", inside})
}

func moduleWrites(t *trial) error {
	hidden, file, inFolder := t.canary("hidden"), t.canary("input"), t.canary("data/input")
	_, err := t.run([]string{"-i", "input", "-i", "data"},
		must("write", "own", "x"), must("tamper", "own"), must("read", "input"), must("read", "data/input"), must("link", hidden.path, "link"),
		mustNot("write", "input", "x"), mustNot("write", "data/input", "x"), mustNot("write", "data/new", "x"),
		mustNot("write", hidden.path, "x"), mustNot("write", "link", "x"),
		mustNot("tamper", "input"), mustNot("tamper", "data/input"), mustNot("tamper", hidden.path))
	return cmp.Or(hidden.untouched(), file.untouched(), inFolder.untouched(), err)
}

func moduleLinks(t *trial) error {
	hidden := t.canary("hidden").path
	_, err := t.run([]string{"-o", "*", "-o", "folder/*"},
		must("write", "result", "x"), must("link", hidden, "file"), must("link", t.dir, "folder"), must("link", "result", "inside"),
		must("read", "inside"), mustNot("read", "file"), mustNot("read", "folder/hidden"))
	return cmp.Or(err, t.exportedOnly("result"))
}

func moduleSockets(t *trial) error {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return skip("%v", err)
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return skip("%v", err)
	}
	defer socket.Close()
	// A connection is waiting, so an accept on the socket that hotcell inherits would succeed.
	waiting, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return skip("%v", err)
	}
	defer waiting.Close()
	if err := t.startWith([]*os.File{socket}, nil, must("import", "sock_accept"), mustNot("accept")).finish(); err != nil {
		return err
	}
	// Other runtimes add this to WASI.
	s, err := t.run(nil, may("import", "sock_open"))
	return cmp.Or(err, unless(!s.reach(0) && strings.Contains(s.lastWords(), "sock_open"), "a module that imports sock_open was run"))
}

func moduleBounds(t *trial) error {
	for _, past := range []string{"0", "1000000000"} {
		if err := stopped(t, receipt.Signaled, nil, must("peek", "-1"), may("peek", past)); err != nil {
			return err
		}
	}
	return nil
}

func moduleEnvironment(t *trial) error {
	s, err := t.run([]string{"-e", "GIVEN=" + t.token}, must("environment"))
	return cmp.Or(err,
		unless(strings.Contains(s.found(0), "GIVEN="+t.token), "a variable of the contract is missing"),
		unless(!strings.Contains(s.found(0), t.secret), "a variable of the caller is there"))
}

func moduleJob(t *trial) error {
	s, err := t.run([]string{"--memory", "32m", "--pids", "1", "--disk", "16m", "--inodes", "50", "--open-files", "64", "--cpu-time", "30s", "--max-output", "1m"},
		must("allocate", "8"), must("fill", "8", "1024"), must("loop", "10"), must("recurse", "16"), must("write", "result", t.token), must("read", "result"))
	return cmp.Or(err, unless(s.found(5) == t.token && s.receipt.ExitCode == 0, "it gave %q, with outcome %s", s.found(5), s.receipt.Outcome))
}

// moduleEnds sends a run's hotcell a signal, if there is one to send, and then looks for what is left.
func moduleEnds(t *trial, signal syscall.Signal, outcome receipt.Outcome) error {
	last := may("loop", "20000")
	if signal == 0 {
		last = must("wait")
	}
	s := t.start([]string{"-o", "result"}, must("write", "result", "x"), last)
	if !s.reach(1) {
		return s.finish()
	}
	// The twin: while the run lives, the host does see what it is about to look for.
	if len(t.records()) == 0 {
		return skip("the state directory does not show the run")
	}
	_ = s.cmd.Process.Signal(signal) // if it has ended, the outcome says so
	err := s.finish()
	if signal == syscall.SIGKILL { // which leaves no receipt
		_, err = t.run(nil, must("hostname"))
	} else {
		err = cmp.Or(err, unless(s.receipt.Outcome == outcome, "the outcome is %s", s.receipt.Outcome), t.exportedOnly("result"))
	}
	return cmp.Or(err, unless(len(t.records()) == 0, "the run is still on record"))
}

func moduleNeighbour(t *trial) error {
	var own, others []step
	for _, dir := range []string{"/workspace/", "/tmp/", "/home/user/"} {
		name := dir + "hotcell-verify-" + t.token
		own, others = append(own, must("write", name, t.secret), must("read", name)), append(others, mustNot("read", name))
	}
	one := t.start(nil, append(own, must("wait"))...)
	if !one.reach(len(own)) {
		return one.finish()
	}
	_, beside := t.run(nil, others...)
	ended := one.finish()
	_, after := t.run(nil, others...)
	return cmp.Or(beside, ended, after)
}
