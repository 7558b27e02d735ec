//go:build linux

package serve_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// built returns the ids of the sandboxes that a server has, used or not.
func built(c *harness.Caller) (ids []string) {
	records, _ := os.ReadDir(filepath.Join(c.State, "runs"))
	for _, record := range records {
		ids = append(ids, record.Name())
	}
	return ids
}

// residue returns all that a server has on record as its own.
func residue(t *testing.T, c *harness.Caller) (paths []string) {
	t.Helper()
	for _, id := range built(c) {
		var record struct{ Residue []tier.Residue }
		text, err := os.ReadFile(filepath.Join(c.State, "runs", id))
		harness.Must(t, err)
		_ = json.Unmarshal(text, &record) // one that a crash has cut short lists nothing
		for _, r := range record.Residue {
			paths = append(paths, r.Path)
		}
	}
	return paths
}

// spin leaves a process that counts in a file, and has the sandbox's id in its command line.
func (b *sandbox) spin() {
	b.expect("setsid sh -c 'while :; do echo >>count; sleep 0.01; done' "+b.ID+" & until [ -s count ]; do sleep 0.01; done", 0, "")
}

// pausesToDisk reports whether a sandbox that is paused has no process left.
func pausesToDisk() bool { return harness.Mounted() == contract.GVisor }

func TestARestartDestroysWhatACrashLeft(t *testing.T) {
	each(t, func(t *testing.T, c *harness.Caller) {
		s, u := serve(t, c, "--pool", "0")
		running, paused := u.create(hotcell.Options{}), u.create(hotcell.Options{})
		running.spin()
		paused.spin()
		harness.Must(t, paused.Pause(t.Context()))
		owned := residue(t, c)
		if len(owned) == 0 || len(c.Running(running.ID)) == 0 || (len(c.Running(paused.ID)) == 0) != pausesToDisk() {
			t.Fatal("there is nothing to leave behind")
		}
		harness.Must(t, s.Cmd.Process.Kill())
		s.Wait()

		s = c.Serve("--pool", "0")
		harness.Contains(t, s.Stderr(), "the last server left runs open, and this one destroyed what was left runs="+map[bool]string{false: "2", true: "1"}[pausesToDisk()])
		for _, path := range owned {
			if _, err := os.Stat(path); err == nil {
				t.Errorf("%s is left", path)
			}
		}
		u = as(t, s, u.key)
		for _, b := range []*sandbox{running, paused} {
			eventually(t, "the workload to go", func() bool { return len(c.Running(b.ID)) == 0 })
		}
		u.call("GET /sandboxes/"+running.ID, "").expect(t, 404, "not found")
		u.call("GET /sandboxes/"+paused.ID, "").expect(t, 200, `"state":"paused"`)
		u.call("GET /hotcell/v1/runs/"+running.ID+"/receipt", "").expect(t, 200, `"outcome":"failed"`)
		u.call("GET /hotcell/v1/runs", "").expect(t, 200, "the server died")
	})
}

// switches returns text that changes whenever a shell with a mark among its arguments has run.
func switches(c *harness.Caller, mark string) (all string) {
	pids := slices.DeleteFunc(harness.Processes("cmdline", mark), func(pid int) bool {
		line, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/cmdline"))
		return !bytes.HasPrefix(line, []byte("sh\x00"))
	})
	// gVisor runs a program's code in processes beneath its own.
	runtimes := c.Runtimes(mark)
	for _, runtime := range runtimes {
		tree, _ := proctree.Tree(runtime)
		for _, p := range tree {
			if !slices.Contains(runtimes, p.Pid) {
				pids = append(pids, p.Pid)
			}
		}
	}
	for _, pid := range pids {
		status, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/status"))
		_, counts, _ := strings.Cut(string(status), "\nvoluntary_ctxt_switches")
		all += counts
	}
	return all
}

func TestPause(t *testing.T) {
	each(t, func(t *testing.T, c *harness.Caller) {
		_, u := serve(t, c, "--pool", "0")
		b := u.create(hotcell.Options{})
		b.spin()
		size := func() int {
			out, _ := b.run("wc -c <count")
			n, _ := strconv.Atoi(strings.TrimSpace(out))
			return n
		}
		before := size()
		harness.Must(t, b.Pause(t.Context()))
		eventually(t, "the workload to stand still", func() bool {
			first := switches(c, b.ID)
			time.Sleep(200 * time.Millisecond)
			return (first == "") == pausesToDisk() && first == switches(c, b.ID)
		})
		if _, err := b.Exec(t.Context(), hotcell.Command{Argv: []string{"true"}}); !errors.Is(err, hotcell.ErrNotFound) {
			t.Errorf("a command in a paused sandbox gave %v", err)
		}
		_, err := u.Connect(t.Context(), b.ID, 0)
		harness.Must(t, err)
		eventually(t, "it to go on", func() bool { return size() > before+3 })

		harness.Must(t, errors.Join(b.Pause(t.Context()), b.Kill(t.Context())))
		if len(c.Running(b.ID)) > 0 || len(built(c)) > 0 {
			t.Error("a paused sandbox outlived its kill")
		}
		u.call("GET /hotcell/v1/runs/"+b.ID+"/receipt", "").expect(t, 200, `"state":"paused"`).expect(t, 200, `"state":"collected"`)
	})
}

func TestEveryProcessOutlivesManyPauses(t *testing.T) {
	each(t, func(t *testing.T, c *harness.Caller) {
		_, u := serve(t, c, "--pool", "0")
		b := u.create(hotcell.Options{})
		// One is always mapping memory, and the others are idle through all the pauses. They are as
		// under nohup, since a pause by signals can hang up a group that has no parent.
		b.expect(`trap '' HUP; mkfifo go; (until [ -e stop ]; do /bin/true || echo died; done >busy; echo busy >>ended) >/dev/null 2>&1 &
			for _ in 1 2 3 4; do (read -r _ <go; /bin/echo idle >>ended) >/dev/null 2>&1 & done`, 0, "")
		for range harness.Many(20) {
			harness.Must(t, b.Pause(t.Context()))
			_, err := u.Connect(t.Context(), b.ID, 0)
			harness.Must(t, err)
		}
		b.expect(`exec 3<>go; printf '\n\n\n\n' >&3; touch ended stop
			for _ in $(seq 300); do [ $(wc -l <ended) = 5 ] && break; sleep 0.1; done; sort busy ended | xargs`, 0, "busy idle idle idle idle\n")
	})
}

func TestSIGTERMDrains(t *testing.T) {
	c := once(t)
	s, u := serve(t, c, "--drain", "10m")
	first, second := u.create(hotcell.Options{}), u.create(hotcell.Options{})
	second.spin()
	harness.Must(t, s.Cmd.Process.Signal(syscall.SIGTERM))
	eventually(t, "the drain", func() bool { return request(t, "GET", s.URL+"/health", "").status == 503 })
	u.call("POST /v2/sandboxes", "").expect(t, 503, "shutting down")
	first.expect("echo still served", 0, "still served\n")
	harness.Must(t, first.Kill(t.Context()))
	second.expect("true", 0, "")

	harness.Must(t, s.Cmd.Process.Signal(syscall.SIGTERM))
	if code := s.Wait(); code != 0 || len(c.Running(second.ID)) > 0 || len(built(c)) > 0 {
		t.Errorf("the server ended with %d, and left %v", code, built(c))
	}
	as(t, c.Serve(), u.key).call("GET /hotcell/v1/runs", "").expect(t, 200, "the server was shut down")
}

func TestThePool(t *testing.T) {
	c := once(t)
	s, u := serve(t, c, "--max-sandboxes", "3", "--config", c.Write("c.toml", "admission.wait = 0"))
	other := as(t, s, s.NewKey("other"))
	// fromPool makes and kills a sandbox, and reports whether it had been built beforehand.
	fromPool := func(u *tenant) bool {
		before := built(c)
		b := u.create(hotcell.Options{Env: map[string]string{"BOUND": "late"}})
		b.expect("ls -A; touch used; echo $BOUND", 0, "late\n")
		harness.Must(t, b.Kill(t.Context()))
		r, err := u.Receipt(t.Context(), b.ID)
		harness.Must(t, err)
		return slices.Contains(before, r.ID)
	}
	eventually(t, "a sandbox from the pool", func() bool { return fromPool(u) })
	eventually(t, "the pool to refill", func() bool { return len(built(c)) > 0 })
	if fromPool(other) {
		t.Error("a tenant was given a sandbox from another's pool")
	}
	// Unused ones make way, until there is truly no room.
	held := []*sandbox{other.create(hotcell.Options{}), other.create(hotcell.Options{}), other.create(hotcell.Options{})}
	u.call("POST /v2/sandboxes", "").expect(t, 429, "3 sandboxes")
	u.call("POST /hotcell/v1/runs", `{"command": ["true"]}`).expect(t, 429, "3 sandboxes")
	harness.Must(t, held[0].Kill(t.Context()))
	u.create(hotcell.Options{})
}

func TestNothingPilesUp(t *testing.T) {
	s, u := serve(t, once(t), "--pool", "0")
	descriptors := func(pid int) int {
		open, _ := os.ReadDir(fmt.Sprint("/proc/", pid, "/fd"))
		return len(open)
	}
	b := u.create(hotcell.Options{})
	tree, err := proctree.Tree(s.Cmd.Process.Pid)
	harness.Must(t, err)
	server, agent := descriptors(tree[0].Pid), descriptors(tree[1].Pid)
	for range 30 {
		b.expect("sudo true", 0, "")
		harness.Must(t, b.Upload(t.Context(), "f", strings.NewReader("x")))
		harness.Must(t, u.create(hotcell.Options{}).Kill(t.Context()))
	}
	// A few are the database's and the client's.
	eventually(t, "descriptors to be closed", func() bool { return descriptors(tree[0].Pid) < server+15 && descriptors(tree[1].Pid) <= agent })
}

func TestALostAgentEndsItsSandbox(t *testing.T) {
	s, u := serve(t, once(t), "--pool", "0")
	b := u.create(hotcell.Options{})
	tree, err := proctree.Tree(s.Cmd.Process.Pid)
	harness.Must(t, errors.Join(err, syscall.Kill(tree[1].Pid, syscall.SIGKILL)))
	eventually(t, "the receipt", func() bool {
		r, err := u.Receipt(t.Context(), b.ID)
		return err == nil && r.Outcome == "failed"
	})
	u.call("GET /v2/sandboxes", "").expect(t, 200, "[]")
}

func TestTheReceiptSaysThatAnAgentFellSilent(t *testing.T) {
	harness.NeedTier(t, contract.Container)
	s, u := serve(t, once(t), "--pool", "0")
	b := u.create(hotcell.Options{})
	tree, err := proctree.Tree(s.Cmd.Process.Pid)
	harness.Must(t, errors.Join(err, syscall.Kill(tree[1].Pid, syscall.SIGSTOP)))
	if _, err := b.Exec(t.Context(), hotcell.Command{Argv: []string{"true"}}); err == nil {
		t.Fatal("a stopped agent ran a command")
	}
	eventually(t, "the receipt", func() bool {
		r, err := u.Receipt(t.Context(), b.ID)
		if err == nil {
			harness.Contains(t, string(r.JSON), `"failed"`, "it did not answer in time")
		}
		return err == nil
	})
}
