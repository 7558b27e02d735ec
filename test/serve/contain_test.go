//go:build linux

package serve_test

import (
	"archive/tar"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/evidence"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestASuspectedEscape(t *testing.T) {
	each(t, func(t *testing.T, c *harness.Caller) {
		s, u := serve(t, c, "--pool", "1")
		u.call("POST /secrets", `{"name": "token", "value": "a value"}`).expect(t, 201, "token")
		b := withSecret(u)
		if !testing.Short() { // the VM has no curl
			b.expect("curl -s https://public.lab.test/digest", 0, sum("a value"))
		}
		b.expect("echo exploit >/tmp/$(printf 'odd\\377'); touch -d 2001-01-01 /tmp/odd*; ln -s /etc/shadow /tmp/link; mkfifo /tmp/pipe", 0, "")
		b.spin()
		headers, mark := b.headers(), "held-"+b.ID[:10]
		const spin = "echo exploit >/tmp/once; echo; while :; do sleep 0.01; done"
		var others sync.WaitGroup
		running := make(chan bool, 2)
		others.Go(func() {
			r, err := u.Run(t.Context(), hotcell.Run{Contract: contract.Contract{Command: []string{"sh", "-c", spin, mark}}, Stdout: onOutput(func([]byte) { running <- true })})
			if err != nil || r.Outcome != "failed" {
				t.Errorf("the one-shot run ended with %v, %+v", err, r)
			}
		})
		local := c.Command("run", "sh", "-c", spin, mark)
		local.Stdout = onOutput(func([]byte) { running <- true })
		wait := c.Start(local)
		_, _ = <-running, <-running

		var done struct {
			Evidence, Anchor string
			Held             []evidence.Summary
		}
		r := c.Do("contain", "--reason", "a test", "--json")
		harness.Must(t, json.Unmarshal([]byte(r.Stdout), &done))
		if r.Code != 0 || len(done.Held) < 3 {
			t.Fatalf("got %+v", r)
		}
		// Nothing is admitted, reached, run or destroyed.
		request(t, "GET", s.URL+"/health", "").expect(t, 503, "contained")
		u.call("POST /v2/sandboxes", "").expect(t, 503, "contained")
		u.call("POST /hotcell/v1/runs", `{"command": ["true"]}`).expect(t, 503, "contained")
		harness.Contains(t, c.Do("run", "true").Stderr, "contained")
		request(t, "GET", s.URL+"/files?path=/tmp/link", "", headers...).expect(t, 502, "not found")
		u.call("DELETE /sandboxes/"+b.ID, "").expect(t, 404, "not found")
		as(t, s, s.NewOperatorKey()).call("DELETE /hotcell/v1/tenants/default", "").expect(t, 409, "evidence")
		before := switches(t, b.ID) + switches(t, mark)
		time.Sleep(500 * time.Millisecond)
		if alive(b.ID) == 0 || alive(mark) < 2 || before != switches(t, b.ID)+switches(t, mark) {
			t.Error("a workload has run on, or has gone")
		}

		// The evidence has what each wrote and ran, and the log has its hash.
		kept := 0
		for _, h := range done.Held {
			report, err := os.ReadFile(filepath.Join(done.Evidence, h.Receipt, "sandbox.json"))
			harness.Must(t, err)
			files := untar(t, filepath.Join(done.Evidence, h.Receipt, "files.tar"))
			if h.Sandbox == b.ID {
				harness.Equal(t, "its files", fmt.Sprintf("%q %q", files["tmp/odd\xff"], files["tmp/link"]), `"exploit\n" ""`)
				harness.Equal(t, "its secrets", fmt.Sprint(h.Secrets), map[bool]string{false: "[token]", true: "[]"}[testing.Short()])
				harness.Contains(t, string(report), "echo \\u003e\\u003ecount")
				harness.Equal(t, "the hash in the log", first(t, c.Events("--sandbox", b.ID), "lifecycle held").SHA256, sum(string(report)))
			} else if files["tmp/once"] == "exploit\n" {
				kept++
			}
		}
		harness.Equal(t, "the runs whose files were kept", kept, 2)
		log, err := os.ReadFile(filepath.Join(done.Evidence, "hotcell.db"))
		harness.Must(t, err)
		for _, e := range c.Events("--kind", "lifecycle") {
			harness.Equal(t, "whether the evidence's log has "+e.SHA256, strings.Contains(string(log), e.SHA256), true)
		}

		harness.Equal(t, "the exit code of the lifting", c.Do("contain", "--lift").Code, 0)
		others.Wait()
		harness.Contains(t, wait().Stderr, "suspected escape")
		harness.Equal(t, "what is left", alive(b.ID)+alive(mark), 0)
		eventually(t, "the receipt", func() bool {
			return strings.Contains(u.call("GET /hotcell/v1/runs/"+b.ID+"/receipt", "").body, "suspected escape")
		})
		u.create(hotcell.Options{}).expect("true", 0, "")
		c.CheckLog("--anchor", done.Anchor)
	})
}

// A stop signal goes to one thread, and the others run on until that one has had a processor.
// An agent that outlived its channel in this way would kill the workload, which is evidence.
func TestAHoldWaitsForAnAgentThatIsSlowToStop(t *testing.T) {
	harness.SameOnEveryKernel(t)
	each(t, func(t *testing.T, c *harness.Caller) {
		_, u := serve(t, c, "--pool", "0")
		mark := "held-" + rand.Text()
		// Several, since the thread that is delayed may be the one that reads the channel.
		const sandboxes = 6
		for range sandboxes {
			u.create(hotcell.Options{}).expect("sh -c 'mkfifo idle; : >ready; read line <idle' "+mark+" & until [ -e ready ]; do sleep 0.01; done", 0, "")
		}
		for _, pid := range named(mark) {
			sh, _ := proctree.Find(pid)
			delayStop(t, sh.Parent)
		}
		harness.Equal(t, "the exit code", c.Do("contain").Code, 0)
		harness.Equal(t, "the workloads that are left", alive(mark), sandboxes)
		c.Do("contain", "--lift")
	})
}

// delayStop has a thread take long over the next SIGSTOP, as one on a busy host may.
func delayStop(t *testing.T, thread int) {
	t.Helper()
	seized := make(chan error)
	go func() {
		runtime.LockOSThread() // a tracer is a thread
		err := unix.PtraceSeize(thread)
		seized <- err
		for status := unix.WaitStatus(0); err == nil; {
			if _, err = unix.Wait4(thread, &status, unix.WALL, nil); err != nil || !status.Stopped() {
				return
			}
			if status.StopSignal() == unix.SIGSTOP {
				time.Sleep(300 * time.Millisecond)
				_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_DETACH, uintptr(thread), 0, uintptr(unix.SIGSTOP), 0, 0)
				return
			}
			err = unix.PtraceCont(thread, int(status.StopSignal()))
		}
	}()
	harness.Must(t, <-seized)
}

func TestAShortContainmentEmptiesThePool(t *testing.T) {
	c := once(t)
	_, u := serve(t, c, "--pool", "1")
	for range 3 {
		harness.Must(t, u.create(hotcell.Options{}).Kill(t.Context()))
		eventually(t, "the pool", func() bool { return len(built(c)) == 1 })
		c.Do("contain")
		harness.Equal(t, "the exit code of the lifting, and what it left", fmt.Sprint(c.Do("contain", "--lift").Code, built(c)), "0 []")
	}
}

func TestContainmentOutlastsTheServer(t *testing.T) {
	c := once(t)
	s, u := serve(t, c)
	b := u.create(hotcell.Options{Tier: contract.Process})
	b.spin()
	harness.Contains(t, c.Do("contain").Stdout, b.ID)
	harness.Equal(t, "the server's exit code, and what it left", fmt.Sprint(s.Stop(), alive(b.ID), built(c)), "0 0 []")
	u = as(t, c.Serve(), u.key)
	u.call("POST /v2/sandboxes", "").expect(t, 503, "contained")
	u.call("GET /hotcell/v1/audit", "").expect(t, 200, `"held"`)
	c.Do("contain", "--lift")
	u.create(hotcell.Options{})
}

func untar(t *testing.T, path string) map[string]string {
	t.Helper()
	file, err := os.Open(path)
	harness.Must(t, err)
	defer file.Close()
	files := map[string]string{}
	for archive := tar.NewReader(file); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		content, unread := io.ReadAll(archive)
		harness.Must(t, errors.Join(err, unread))
		files[header.Name] = string(content)
	}
}
