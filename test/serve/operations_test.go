//go:build linux

package serve_test

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/evidence"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// A load is callers who work without pause, and remember what the server has acknowledged.
type load struct {
	count atomic.Int64

	mu sync.Mutex
	// started holds the last word of each command that has printed it, and ended of each that has exited.
	started, ended []string
	runs           []string
}

func (l *load) note(list *[]string, word string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*list = append(*list, word)
}

type onOutput func([]byte)

func (f onOutput) Write(p []byte) (int, error) { f(p); return len(p), nil }

// start leaves a process that has the mark in each sandbox. A caller stops at its first error.
func (l *load) start(u *tenant, mark string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var callers sync.WaitGroup
	word := func() string { return fmt.Sprint("word", l.count.Add(1)) }
	for range 3 {
		callers.Go(func() {
			b, err := u.Create(ctx, hotcell.Options{})
			if err == nil {
				_, err = b.Exec(ctx, hotcell.Command{Argv: []string{"sh", "-c", "setsid sh -c 'while sleep 1; do :; done' $0 >/dev/null 2>&1 &", mark}})
			}
			for err == nil {
				w := word()
				if _, err = b.Exec(ctx, hotcell.Command{Argv: []string{"echo", w}, Stdout: onOutput(func([]byte) { l.note(&l.started, w) })}); err == nil {
					l.note(&l.ended, w)
				}
			}
		})
	}
	callers.Go(func() {
		for {
			w := word()
			r, err := u.Run(ctx, hotcell.Run{Contract: contract.Contract{Command: []string{"sh", "-c", "echo $0 >f", w}, Export: []string{"f"}}})
			if err != nil || r.ExitCode != 0 {
				return
			}
			l.note(&l.ended, w)
			l.note(&l.runs, r.ID)
		}
	})
	return func() { cancel(); callers.Wait() }
}

func (l *load) await(t *testing.T, commands, runs int) {
	t.Helper()
	l.mu.Lock()
	commands, runs = commands+len(l.ended), runs+len(l.runs)
	l.mu.Unlock()
	eventually(t, "the load", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.ended) >= commands && len(l.runs) >= runs
	})
}

func expectLogged(t *testing.T, c *harness.Caller, started, ended []string) {
	t.Helper()
	words, exits := map[string]string{}, map[string]bool{}
	for _, e := range c.Events("--kind", "command,exit") {
		if e.Command != nil {
			words[e.Command.Argv[len(e.Command.Argv)-1]] = fmt.Sprint(e.Sandbox, e.Command.Number)
		} else {
			exits[fmt.Sprint(e.Sandbox, e.Exit.Number)] = true
		}
	}
	for i, word := range slices.Concat(started, ended) {
		if words[word] == "" || i >= len(started) && !exits[words[word]] {
			t.Errorf("%s, or its exit, was acknowledged and is not in the log", word)
		}
	}
}

func TestTwentyCrashesUnderLoad(t *testing.T) {
	c := once(t)
	random, mark := rand.New(rand.NewPCG(7, 7)), fmt.Sprint("survivor", os.Getpid())
	var l load
	var key string
	var owned []string
	for range 20 {
		s := c.Serve("--pool", "2")
		if key == "" {
			key = s.Key
		}
		stop := l.start(as(t, s, key), mark)
		l.await(t, 5, 0)
		if time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond); alive(mark) == 0 {
			t.Fatal("there is nothing to survive")
		}
		harness.Must(t, s.Cmd.Process.Kill())
		s.Wait()
		stop()
		owned = append(owned, residue(t, c)...)
		eventually(t, "the workloads to die with the server", func() bool { return alive(mark) == 0 })
	}
	c.Serve("--pool", "0").Stop()
	for _, path := range append(owned, built(c)...) {
		if _, err := os.Stat(path); !os.IsNotExist(err) || !filepath.IsAbs(path) {
			t.Errorf("%s is left", path)
		}
	}
	expectLogged(t, c, l.started, l.ended)
	harness.Equal(t, "the events that were lost", c.CheckLog().Lost, 0)
	open := map[string]bool{}
	for _, e := range c.Events("--kind", "command,receipt") {
		open[e.Sandbox] = e.Command != nil
	}
	for id, unended := range open {
		harness.Equal(t, "whether "+id+" has no end in the log", unended, false)
	}
	t.Logf("%d commands were acknowledged", len(l.ended))
}

func TestABackupUnderLoadRestoresWhole(t *testing.T) {
	c := once(t)
	s, u := serve(t, c)
	u.call("POST /secrets", `{"name": "token", "value": "a value"}`).expect(t, 201, "token")
	c.Run("echo", "local").Expect(t, 0, "local\n")
	binary, err := os.ReadFile(harness.Need(t, "busybox"))
	harness.Must(t, errors.Join(err, os.Chmod(c.Write("rootfs/busybox", string(binary)), 0o755), os.Chmod(c.Dir+"/rootfs", 0o755)))
	harness.Equal(t, "the import's exit code", c.Do("image", "import", "./rootfs", "imported").Code, 0)
	var l load
	stop := l.start(u, "backed-up")
	l.await(t, 20, 3)
	c.Do("signing-key", "rotate")
	l.mu.Lock()
	ended, runs := append(slices.Clone(l.ended), "local"), slices.Clone(l.runs)
	l.mu.Unlock()
	harness.Equal(t, "the backup's exit code", c.Do("backup", "b.tar.gz").Code, 0)
	l.await(t, 5, 1)
	stop()
	s.Stop()

	whole, err := os.ReadFile(filepath.Join(c.Dir, "b.tar.gz"))
	harness.Must(t, err)
	restored := harness.New(t)
	flipped := slices.Clone(whole)
	flipped[len(flipped)-6] ^= 1
	for _, damaged := range [][]byte{whole[:len(whole)/2], whole[:len(whole)-4], flipped, []byte("no archive")} {
		r := restored.Do("restore", restored.Write("damaged", string(damaged)))
		left, _ := os.ReadDir(restored.State)
		harness.Equal(t, "the exit code, and what is left", fmt.Sprint(r.Code, left), "125 []")
	}
	harness.Contains(t, c.Do("restore", "b.tar.gz").Stderr, "replaces nothing")
	harness.Contains(t, restored.Do("restore", c.Dir+"/b.tar.gz").Stdout, "the log is whole")
	expectLogged(t, restored, nil, ended)
	u = as(t, restored.Serve(), u.key)
	var listed []struct{ ID, Sandbox, Outcome string }
	harness.Must(t, json.Unmarshal([]byte(u.call("GET /hotcell/v1/runs", "").body), &listed))
	for _, run := range listed {
		if run.Outcome == "exited" && !slices.Contains(runs, run.ID) {
			runs = append(runs, run.ID)
		}
	}
	for _, id := range runs {
		r, err := u.Receipt(t.Context(), id)
		harness.Must(t, err)
		harness.Contains(t, restored.Do("receipt", "verify", restored.Write("r.json", string(r.JSON))).Stdout, "valid: ")
		left, err := u.Artifacts(t.Context(), id)
		harness.Must(t, err)
		u.call("GET /hotcell/v1/runs/"+id+"/artifacts/"+left[0].SHA256, "").expect(t, 200, "word")
	}
	withSecret(u).expect("curl -s https://public.lab.test/digest", 0, sum("a value"))
	restored.Run("--image", "imported", "/busybox", "echo", "here").Expect(t, 0, "here\n")
	restored.CheckLog()
}

// withSecret makes a sandbox whose requests carry the tenant's secret named token.
func withSecret(u *tenant) *sandbox {
	u.t.Helper()
	made := u.call("POST /v2/sandboxes", `{"network": {"allowOut": ["public.lab.test"],
		"rules": {"public.lab.test": [{"transform": {"headers": {"Authorization": "${e2b.secrets.token}"}}}]}}}`).expect(u.t, 201, "sandboxID")
	b, err := u.Connect(u.t.Context(), made.field(u.t, "sandboxID"), 0)
	harness.Must(u.t, err)
	return &sandbox{b, u}
}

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
