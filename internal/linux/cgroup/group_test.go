//go:build linux

package cgroup

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

func TestSignalsDoNotKeepALimitFromBeingSet(t *testing.T) {
	if own, _ := ownDirs(); own[Memory.v1Name()] == "" || unix.Access(own[Memory.v1Name()], unix.W_OK) != nil {
		t.Skip("missing: a v1 memory cgroup to write in, as no other fails so")
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var over atomic.Bool
	defer over.Store(true)
	go func(thread int) {
		for !over.Load() {
			_ = unix.Tgkill(os.Getpid(), thread, unix.SIGURG) // as Go preempts
		}
	}(unix.Gettid())

	group := Own().Group(fmt.Sprint("hotcell-test-", os.Getpid()), Limits{Memory: 64 << 20, Pids: 10})
	for range 100 {
		err := group.Create()
		for _, dir := range group.Dirs() {
			err = errors.Join(err, Remove(dir))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}
