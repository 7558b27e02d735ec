//go:build linux

package proctree

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func statLine(name, state string, threads int) []byte {
	return fmt.Appendf(nil, "42 (%s) %s 7 42 42 0 -1 4194560 90 91 92 93 1 2 3 4 20 0 %d 0 555 1000 10\n", name, state, threads)
}

func FuzzProcessName(f *testing.F) {
	for _, name := range []string{"sh", "", "a b", ") Z 1 1 1 (", "))", "(", "a\n) R 1", "\xff\u0085"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		want := Process{Pid: 42, Parent: 7, Group: 42, Threads: 3, CPUTime: 100 * time.Millisecond}
		if got, ok := parseStat(42, statLine(name, "S", 3)); !ok || got != want {
			t.Errorf("got %+v, %v", got, ok)
		}
	})
}

func FuzzParseStat(f *testing.F) {
	f.Add(statLine("sh", "Z", 1))
	f.Add(statLine("sh", "R", 1)[:50])
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, stat []byte) {
		if p, ok := parseStat(42, stat); ok && p.Pid != 42 || !ok && p != (Process{}) {
			t.Errorf("got %+v, %v", p, ok)
		}
	})
}

func TestLeaderWithLiveThreadsIsNoZombie(t *testing.T) {
	for threads, want := range map[int]bool{1: true, 2: false} {
		if p, _ := parseStat(42, statLine("sh", "Z", threads)); p.Zombie != want {
			t.Errorf("with %d threads, Zombie is %v", threads, p.Zombie)
		}
	}
}

const leaderVariable = "PROCTREE_TEST_LEADER"

// As a child of the test below, the first thread ends and leaves Go's others.
func init() {
	if os.Getenv(leaderVariable) != "" {
		_, _, _ = unix.RawSyscall(unix.SYS_EXIT, 0, 0, 0)
	}
}

func TestMemoryShowsAfterTheLeaderHasEnded(t *testing.T) {
	child := exec.Command("/proc/self/exe")
	child.Env = []string{leaderVariable + "=1"}
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = child.Process.Kill(), child.Wait() }()
	p := Process{Pid: child.Process.Pid}
	for deadline := time.Now().Add(time.Minute); !strings.Contains(states(p.Pid), "Z"); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the first thread has not ended")
		}
	}
	if private, _ := p.Memory(); private == 0 || p.Anonymous() == 0 || p.PageTables() == 0 {
		t.Errorf("it shows %d and %d bytes, and %d of page tables", private, p.Anonymous(), p.PageTables())
	}
}

func TestKibibytes(t *testing.T) {
	status := []byte("Name:\tVmSwap: 9\nRssAnon:\t 3 kB\nRssFile:\t100 kB\nVmSwap:\t4 kB")
	if got := kibibytes(status, "RssAnon:", "VmSwap:"); got != 7<<10 {
		t.Errorf("got %d", got)
	}
}

func TestTreeOfRealChildren(t *testing.T) {
	// The child takes a name that claims process 1 as its parent.
	shell := exec.Command("sh", "-c", `(printf ') S 1 1 (' >/proc/self/comm; sleep 60 & echo $!; wait) & wait`)
	shell.SysProcAttr = &unix.SysProcAttr{Setpgid: true}
	out, err := shell.StdoutPipe()
	if err == nil {
		err = shell.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	root := shell.Process.Pid
	defer func() { _, _ = unix.Kill(-root, unix.SIGKILL), shell.Wait() }()
	var grandchild int
	if _, err := fmt.Fscanln(bufio.NewReader(out), &grandchild); err != nil {
		t.Fatal(err)
	}

	tree, err := Tree(root)
	if err != nil || len(tree) != 3 || tree[0].Pid != root || tree[0].Parent != os.Getpid() || tree[1].Parent != root || tree[2].Pid != grandchild {
		t.Fatalf("got %+v, %v", tree, err)
	}
	if n, _ := tree[0].Memory(); n <= 0 || n > 64<<20 {
		t.Errorf("a shell holds %d bytes", n)
	}
}

func TestMissingProcess(t *testing.T) {
	const pid = 1 << 30 // above the kernel's highest
	private, shared := Process{Pid: pid}.Memory()
	if tree, err := Tree(pid); len(tree) > 0 || err != nil || private+shared != 0 {
		t.Errorf("got %+v, %v, or some memory", tree, err)
	}
}
