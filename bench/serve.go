//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell"
)

// idleSandboxes is how many make a crowd.
const idleSandboxes = 1000

// A server is a running `hotcell serve`.
type server struct {
	*hotcell.Client
	cmd *exec.Cmd
	url string
}

func (b *bench) startHotcell(name string, flags ...string) (*server, error) {
	cmd := exec.Command(b.hotcell, append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	cmd.Env = append(os.Environ(), "HOTCELL_HOME="+filepath.Join(b.dir, name))
	stdout, err := cmd.StdoutPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		return nil, err
	}
	printed := map[string]string{}
	for lines := bufio.NewScanner(stdout); len(printed) < 3 && lines.Scan(); {
		name, value, _ := strings.Cut(lines.Text(), "=")
		printed[name] = value
	}
	if len(printed) < 3 {
		return nil, fmt.Errorf("the server did not start: %w", cmd.Wait())
	}
	client, err := hotcell.New(hotcell.Config{URL: printed["export E2B_API_URL"], Key: printed["export E2B_API_KEY"]})
	return &server{client, cmd, printed["export E2B_API_URL"]}, err
}

// as returns the server as another tenant has it.
func (s *server) as(tenant string) (*hotcell.Client, error) {
	create := exec.Command(s.cmd.Path, "key", "create", "--tenant", tenant)
	create.Env = s.cmd.Env
	key, err := create.Output()
	if err != nil {
		return nil, err
	}
	return hotcell.New(hotcell.Config{URL: s.url, Key: string(key), Transport: &http.Transport{MaxIdleConnsPerHost: 100}})
}

func (s *server) stop() {
	_ = s.cmd.Process.Signal(os.Interrupt)
	_ = s.cmd.Wait()
}

// runTrue makes a sandbox, and returns it once `/bin/true` has exited there.
func (s *server) runTrue() (*hotcell.Sandbox, error) {
	sandbox, err := s.Create(context.Background(), hotcell.Options{Timeout: time.Hour})
	if err != nil {
		return nil, err
	}
	exit, err := sandbox.Exec(context.Background(), hotcell.Command{Argv: []string{"/bin/true"}})
	if err == nil && exit.Code != 0 {
		err = fmt.Errorf("/bin/true exited with %d", exit.Code)
	}
	return sandbox, err
}

// command times runTrue. The kill is not timed, and a pool then has a moment to refill.
func (s *server) command(name string) command {
	var sandbox *hotcell.Sandbox
	return command{
		name: name,
		do:   func() (err error) { sandbox, err = s.runTrue(); return err },
		undo: func() error {
			defer time.Sleep(60 * time.Millisecond)
			return sandbox.Kill(context.Background())
		},
	}
}

// serve times a create and one command through the Go client, and weighs a crowd.
func (b *bench) serve() error {
	runc, err := b.bundle("runc", true)
	if err != nil {
		return err
	}
	var servers [3]*server
	for i, flags := range [][]string{nil, {"--pool", "0"}, {"--pool", "0"}} {
		if servers[i], err = b.startHotcell(fmt.Sprint("server", i), flags...); err != nil {
			return err
		}
		defer servers[i].stop()
	}
	pooled, empty, crowded := servers[0], servers[1], servers[2]
	const title = "Create, to the exit of `/bin/true`"
	if err := compare(title, "bubblewrap", b.runs, []command{bwrapTrue(), pooled.command("hotcell, from the pool")}); err != nil {
		return err
	}
	if err := compare(title, "runc", b.runs, []command{runcTrue(runc), empty.command("hotcell, `--pool 0`")}); err != nil {
		return err
	}
	err = crowd(fmt.Sprintf("%d idle sandboxes", idleSandboxes), idleSandboxes, func() error { _, err := crowded.runTrue(); return err })
	if err != nil {
		return err
	}
	return compare(title+", `--pool 0`", "empty", b.runs, []command{
		empty.command("An empty server, on the same host"), crowded.command(fmt.Sprintf("A server with %d idle sandboxes", idleSandboxes)),
	})
}

// crowd adds so many sandboxes to a server, and prints what the whole host has lost to each.
func crowd(what string, count int, add func() error) error {
	before, err := memoryInUse()
	for i := 0; i < count && err == nil; i++ {
		err = add()
	}
	if err != nil {
		return err
	}
	after, err := memoryInUse()
	fmt.Printf("| Each of %s, with the server's share | MiB |\n|---|---|\n", what)
	for _, kind := range []string{"All that is not free, page cache included", "Processes", "Kernel", "Page cache"} {
		fmt.Printf("| %s | %.2f |\n", kind, float64(after[kind]-before[kind])/1024/float64(count))
	}
	fmt.Println()
	return err
}

// memoryInUse returns KiB, from /proc/meminfo.
func memoryInUse() (map[string]int64, error) {
	time.Sleep(2 * time.Second) // for the kernel to free what has ended
	text, err := os.ReadFile("/proc/meminfo")
	m := map[string]int64{}
	for line := range strings.Lines(string(text)) {
		var name string
		var size int64
		if _, err := fmt.Sscan(line, &name, &size); err == nil {
			m[strings.TrimSuffix(name, ":")] = size
		}
	}
	all, cache := m["MemTotal"]-m["MemFree"], m["Cached"]+m["Buffers"]
	return map[string]int64{
		"All that is not free, page cache included": all, "Processes": m["AnonPages"], "Page cache": cache, "Kernel": all - cache - m["AnonPages"],
	}, err
}
