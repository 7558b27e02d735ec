//go:build linux

package proctree

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Stop brings some processes to a stand, or tries for about as long as patience. Each call of
// signal must send SIGSTOP to all that there are, and return their ids in order.
//
// The kernel gives a signal to one thread, and the others run on until that one has taken it.
func Stop(signal func() []int, patience time.Duration) {
	deadline := time.Now().Add(patience)
	late := func() bool { return time.Now().After(deadline) }
	// Until a round finds none that was forked during the last. A slow host gets a few all the same.
	for round, before := 0, []int(nil); round < 3 || !late(); round++ {
		signaled := signal()
		moving := slices.Clone(signaled)
		for pause := 100 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
			if moving = slices.DeleteFunc(moving, func(pid int) bool { return late() || settle(pid) }); len(moving) == 0 {
				break
			}
			time.Sleep(pause)
		}
		if slices.Equal(before, signaled) {
			return
		}
		before = signaled
	}
}

// settle helps a stop along, and reports whether no thread can run the process's code any more.
func settle(pid int) bool {
	dir := "/proc/" + strconv.Itoa(pid) + "/task/"
	threads, _ := os.ReadDir(dir) // one that is gone has none
	states := map[string]int{}
	for _, thread := range threads {
		status, _ := os.ReadFile(dir + thread.Name() + "/status")
		state := firstWord(status, "State:")
		states[state]++
		// The thread that has the signal may never take it: the parent of a vfork waits for a
		// child that is stopped. A stranger who has come by the id has no SIGSTOP pending.
		pending, _ := strconv.ParseUint(firstWord(status, "ShdPnd:"), 16, 64)
		if state != "T" && pending&(1<<(unix.SIGSTOP-1)) != 0 {
			id, _ := strconv.Atoi(thread.Name())
			_ = unix.Tgkill(pid, id, unix.SIGSTOP) // it may have ended
		}
	}
	// One that is deep in the kernel stops on its way out, if it is alone or another has stopped.
	return states["R"]+states["S"] == 0 && (states["D"] == 0 || len(threads) == 1 || states["T"] > 0)
}

// firstWord returns what follows a key in /proc/PID/status, where a name's newlines are escaped.
func firstWord(status []byte, key string) string {
	_, rest, _ := bytes.Cut(status, []byte("\n"+key))
	for word := range bytes.FieldsSeq(rest) {
		return string(word)
	}
	return ""
}
