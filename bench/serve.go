//go:build linux

package main

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/internal/bench"
)

// idleSandboxes is how many make a crowd.
const idleSandboxes = 1000

// A server is a running `hotcell serve`.
type server struct{ *bench.Server }

func (b *suite) startHotcell(name string, flags ...string) (*server, error) {
	s, err := bench.StartServer(context.Background(), b.hotcell, filepath.Join(b.dir, name), flags...)
	return &server{s}, err
}

// as returns the server as another tenant has it.
func (s *server) as(tenant string) (*hotcell.Client, error) {
	create := exec.Command(s.Cmd.Path, "key", "create", "--tenant", tenant)
	create.Env = s.Cmd.Env
	key, err := create.Output()
	if err != nil {
		return nil, err
	}
	return hotcell.New(hotcell.Config{URL: s.URL, Key: string(key), Transport: &http.Transport{MaxIdleConnsPerHost: 100}})
}

// command times RunTrue. The kill is not timed, and a pool then has a moment to refill.
func (s *server) command(name string) command {
	var sandbox *hotcell.Sandbox
	return command{
		name: name,
		do:   func() (err error) { sandbox, err = s.RunTrue(context.Background()); return err },
		undo: func() error {
			defer time.Sleep(60 * time.Millisecond)
			return sandbox.Kill(context.Background())
		},
	}
}

// serve times a create and one command through the Go client, and weighs a crowd.
func (b *suite) serve() error {
	runc, err := b.runcTrue()
	if err != nil {
		return err
	}
	var servers [3]*server
	for i, flags := range [][]string{nil, {"--pool", "0"}, {"--pool", "0"}} {
		if servers[i], err = b.startHotcell(fmt.Sprint("server", i), flags...); err != nil {
			return err
		}
		defer servers[i].Stop()
	}
	pooled, empty, crowded := servers[0], servers[1], servers[2]
	const title = "Create, to the exit of `true`"
	if err := compare(title, "bubblewrap", b.runs, []command{bwrapTrue(), pooled.command("hotcell, from the pool")}); err != nil {
		return err
	}
	if err := compare(title, "runc", b.runs, []command{runc, empty.command("hotcell, `--pool 0`")}); err != nil {
		return err
	}
	err = crowd(fmt.Sprintf("%d idle sandboxes", idleSandboxes), idleSandboxes, func() error { _, err := crowded.RunTrue(context.Background()); return err })
	if err != nil {
		return err
	}
	return compare(title+", `--pool 0`", "empty", b.runs, []command{
		empty.command("An empty server, on the same host"), crowded.command(fmt.Sprintf("A server with %d idle sandboxes", idleSandboxes)),
	})
}

// crowd adds so many sandboxes to a server, and prints what the whole host has lost to each.
func crowd(what string, count int, add func() error) error {
	before := memoryInUse()
	for range count {
		if err := add(); err != nil {
			return err
		}
	}
	after := memoryInUse()
	fmt.Printf("| Each of %s, with the server's share | MiB |\n|---|---|\n", what)
	for _, kind := range []string{"All that is not free, page cache included", "Processes", "Kernel", "Page cache"} {
		fmt.Printf("| %s | %.2f |\n", kind, float64(after[kind]-before[kind])/(1<<20)/float64(count))
	}
	fmt.Println()
	return nil
}

// memoryInUse returns bytes, from /proc/meminfo.
func memoryInUse() map[string]int64 {
	time.Sleep(2 * time.Second) // for the kernel to free what has ended
	of := func(name string) int64 { return bench.BytesIn("/proc/meminfo", name) }
	all, cache, processes := of("MemTotal")-of("MemFree"), of("Cached")+of("Buffers"), of("AnonPages")
	return map[string]int64{"All that is not free, page cache included": all, "Processes": processes, "Page cache": cache, "Kernel": all - cache - processes}
}
