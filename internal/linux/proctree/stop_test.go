//go:build linux

package proctree

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

const vforkVariable = "PROCTREE_TEST_VFORK"

// As a child of the test below, the first thread, which runs every init, waits in a vfork whose
// child never ends.
func init() {
	if os.Getenv(vforkVariable) == "" {
		return
	}
	// With no CLONE_VM, the child has a stack of its own. It has no scheduler to call.
	if pid, _, _ := unix.RawSyscall6(unix.SYS_CLONE, unix.CLONE_VFORK|uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0); pid == 0 {
		_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, 0, 0, 0, 0, 0, 0)
	}
	os.Exit(1)
}

func states(pid int) (all string) {
	names, _ := filepath.Glob(fmt.Sprint("/proc/", pid, "/task/*/status"))
	for _, name := range names {
		status, _ := os.ReadFile(name)
		all += firstWord(status, "State:")
	}
	return all
}

func TestStopReachesTheSiblingsOfAThreadInAVfork(t *testing.T) {
	cmd := exec.Command("/proc/self/exe")
	// The kernel would pass over a thread that had Go's own signal pending.
	cmd.Env, cmd.SysProcAttr = []string{vforkVariable + "=1", "GODEBUG=asyncpreemptoff=1"}, &unix.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	pid := cmd.Process.Pid
	defer func() { _, _ = unix.Kill(-pid, unix.SIGKILL), cmd.Wait() }()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		if tree, _ := Tree(pid); len(tree) == 2 && strings.Contains(states(pid), "D") {
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("no vfork in %+v", tree)
		}
	}
	Stop(func() []int { _ = unix.Kill(pid, unix.SIGSTOP); return []int{pid} }, 10*time.Second)
	if got := states(pid); strings.ContainsAny(got, "RS") || !strings.Contains(got, "T") {
		t.Errorf("its threads are in the states %s", got)
	}
}

func FuzzFirstWord(f *testing.F) {
	f.Add("State:\tR")
	f.Add("a\nState: R\\")
	f.Fuzz(func(t *testing.T, name string) {
		status := "Name:\t" + strings.ReplaceAll(name, "\n", `\n`) + "\nState:\tT (stopped)\n"
		if got := firstWord([]byte(status), "State:"); got != "T" || firstWord([]byte(status), "ShdPnd:") != "" {
			t.Errorf("got %q", got)
		}
	})
}
