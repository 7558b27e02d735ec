//go:build linux

package serve_test

import (
	"archive/tar"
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
		eventually(t, "both runs to begin", func() bool { return len(running) == 2 })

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
		before := switches(c, b.ID) + switches(c, mark)
		time.Sleep(500 * time.Millisecond)
		if len(c.Running(b.ID)) == 0 || len(c.Running(mark)) < 2 || before != switches(c, b.ID)+switches(c, mark) {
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
				harness.Contains(t, string(report), map[bool]string{false: "echo \\u003e\\u003ecount", true: "runsc"}[c.Tier == contract.GVisor])
				harness.Equal(t, "the hash in the log", first(t, c.Events("--sandbox", b.ID), "lifecycle held").SHA256, sum(string(report)))
			} else if files["tmp/once"] == "exploit\n" {
				kept++
			}
		}
		harness.Equal(t, "the runs whose files were kept", kept, 2)
		if !harness.AllShared() { // a shared database is not the host's evidence
			log, err := os.ReadFile(filepath.Join(done.Evidence, "hotcell.db"))
			harness.Must(t, err)
			for _, e := range c.Events("--kind", "lifecycle") {
				harness.Equal(t, "whether the evidence's log has "+e.SHA256, strings.Contains(string(log), e.SHA256), true)
			}
		}

		harness.Equal(t, "the exit code of the lifting", c.Do("contain", "--lift").Code, 0)
		others.Wait()
		harness.Contains(t, wait().Stderr, "suspected escape")
		harness.Equal(t, "what is left", len(c.Running(b.ID))+len(c.Running(mark)), 0)
		eventually(t, "the receipt", func() bool {
			return strings.Contains(u.call("GET /hotcell/v1/runs/"+b.ID+"/receipt", "").body, "suspected escape")
		})
		u.create(hotcell.Options{}).expect("true", 0, "")
		c.CheckLog("--anchor", done.Anchor)
	})
}

// An agent that sees its channel end kills the workload, which is evidence.
func TestEvidenceOutlastsAnAgentThatIsContinued(t *testing.T) {
	harness.NeedTier(t, contract.Container) // it signals the workload from the host
	harness.SameOnEveryKernel(t)
	each(t, func(t *testing.T, c *harness.Caller) {
		_, u := serve(t, c, "--pool", "0")
		b := u.create(hotcell.Options{})
		b.expect("sh -c 'mkfifo idle; : >ready; read line <idle' "+b.ID+" & until [ -e ready ]; do sleep 0.01; done", 0, "")
		sh, found := proctree.Find(harness.Processes("cmdline", b.ID)[0])
		if !found {
			t.Fatal("the workload has gone")
		}
		harness.Equal(t, "the exit code", c.Do("contain").Code, 0)
		harness.Must(t, unix.Kill(sh.Parent, unix.SIGCONT))
		time.Sleep(300 * time.Millisecond)
		harness.Equal(t, "the processes that are left of the workload", len(c.Running(b.ID)), 1)
		c.Do("contain", "--lift")
	})
}

func TestAPauseAndAHoldWaitForEveryThread(t *testing.T) {
	harness.NeedTier(t, contract.Container) // it signals the workload from the host
	harness.SameOnEveryKernel(t)
	each(t, func(t *testing.T, c *harness.Caller) {
		_, u := serve(t, c, "--pool", "0")
		for _, stop := range []func(*sandbox){
			func(b *sandbox) { harness.Must(t, b.Pause(t.Context())) },
			func(*sandbox) { harness.Equal(t, "the exit code", c.Do("contain").Code, 0) },
		} {
			b := u.create(hotcell.Options{})
			b.expect(`/usr/bin/python3 -c '
import threading, time
def count():
    while True:
        open("count", "a").write("1")
        time.sleep(0.005)
threading.Thread(target=count).start()
' `+b.ID+` & until [ -s count ]; do sleep 0.01; done`, 0, "")
			python := harness.Processes("cmdline", b.ID)[0]
			count := func() int64 {
				info, err := os.Stat(fmt.Sprint("/proc/", python, "/cwd/count"))
				harness.Must(t, err)
				return info.Size()
			}
			delayStop(t, python)
			stop(b)
			stopped := count()
			time.Sleep(100 * time.Millisecond)
			harness.Equal(t, "the count", count(), stopped)
		}
		c.Do("contain", "--lift")
	})
}

// delayStop has a thread take long over the next SIGSTOP, as one on a busy host may. The other
// threads of its process run on meanwhile.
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
	harness.Equal(t, "the server's exit code, and what it left", fmt.Sprint(s.Stop(), len(c.Running(b.ID)), built(c)), "0 0 []")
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
