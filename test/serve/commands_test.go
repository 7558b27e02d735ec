//go:build linux

package serve_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// limited starts a server whose base template has the given limits.
func limited(t *testing.T, c *harness.Caller, limits string) (*harness.Server, *tenant) {
	t.Helper()
	return serve(t, c, "--best-effort", "--pool", "0", "--template", "base="+c.Write("base.toml", "[limits]\n"+limits))
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestCommandsBehaveAsUnderRun(t *testing.T) {
	t.Parallel()
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		_, u := limited(t, c, "memory = '128m'\ncpus = 1\nmax-output = '1m'")
		b := u.create(hotcell.Options{Tier: c.Tier})
		b.expect(`printf 'a\377\376\000b'`, 0, "a\xff\xfe\x00b")
		b.expect("kill -TERM $$", 143, "")
		b.expect("cat; nproc", 0, "1\n")
		// What is left in the background holds nothing up, and may go on writing.
		b.expect("{ sleep 0.2; echo late && touch wrote; sleep 600; } & echo started", 0, "started\n")
		b.expect("until [ -e wrote ]; do sleep 0.02; done", 0, "")

		if out, exit := b.run("seq 1 3000000"); len(out) != 1<<20 || exit.Code != 137 || !strings.Contains(exit.Limit, "max-output") {
			t.Errorf("a flood gave %d bytes and %+v", len(out), exit)
		}
		if _, exit := b.run(`/usr/bin/python3 -c 'x = b"1" * (512 << 20); import time; time.sleep(60)'`); exit.Code != 137 || !strings.Contains(exit.Limit, "memory") {
			t.Errorf("a hog gave %+v", exit)
		}
		if _, exit := b.run("kill -9 $$"); exit != (hotcell.Exit{Code: 137}) {
			t.Errorf("a kill gave %+v", exit)
		}
		for _, bad := range []hotcell.Command{{Argv: []string{"absent"}}, {Argv: []string{"true"}, Dir: "/absent"}} {
			if _, err := b.Exec(t.Context(), bad); err == nil || !strings.Contains(err.Error(), "absent") {
				t.Errorf("%v gave %v", bad, err)
			}
		}

		content, echoed := bytes.Repeat([]byte("\x00\xff data"), 100_000), new(bytes.Buffer)
		harness.Must(t, b.Upload(t.Context(), "in/side", bytes.NewReader(content)))
		_, err := b.Exec(t.Context(), hotcell.Command{Argv: []string{"sh", "-c", "tee copy && cmp copy in/side"}, Stdin: bytes.NewReader(content), Stdout: echoed, Stderr: echoed})
		if harness.Must(t, err); !bytes.Equal(echoed.Bytes(), content) {
			t.Errorf("%d bytes came back of %d", echoed.Len(), len(content))
		}
	})
}

func TestClosingStdinSucceedsThoughItEndsTheCommand(t *testing.T) {
	s, u := serve(t, once(t))
	b := u.create(hotcell.Options{})
	headers := b.headers()
	for i := range 30 {
		start := fmt.Sprintf(`{"process": {"cmd": "cat"}, "tag": "cat%d"}`, i)
		r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, s.URL+"/process.Process/Start", strings.NewReader(fmt.Sprintf("\x00\x00\x00\x00%c%s", len(start), start)))
		harness.Must(t, err)
		r.Host, r.Header = b.Host(49983), http.Header{"X-Access-Token": {headers[5]}, "Content-Type": {"application/connect+json"}}
		stream, err := http.DefaultTransport.RoundTrip(r)
		harness.Must(t, err)
		request(t, "POST", s.URL+"/process.Process/CloseStdin", fmt.Sprintf(`{"process": {"tag": "cat%d"}}`, i), headers...).expect(t, 200, "{}")
		events, err := io.ReadAll(stream.Body)
		harness.Must(t, errors.Join(err, stream.Body.Close()))
		harness.Contains(t, string(events), "exit status 0")
	}
}

func TestATreeEndsWithItsCommand(t *testing.T) {
	each(t, func(t *testing.T, c *harness.Caller) {
		_, u := limited(t, c, "pids = 300")
		b := u.create(hotcell.Options{})
		const count = `grep -las '^sleep.717' /proc/[0-9]*/cmdline | wc -l`
		b.expect("sleep 7170 &", 0, "")
		// One leaves the session, one its family, one tries to shed its mark, and one is root's.
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error)
		go func() {
			_, err := b.Exec(ctx, hotcell.Command{Argv: []string{"bash", "-c",
				"setsid sleep 7171 & (setsid sleep 7172 &); (ulimit -m 9; setsid sleep 7173 &); sudo setsid -f sleep 7174; sleep 7175"}})
			done <- err
		}()
		eventually(t, "the tree", func() bool { out, _ := b.run(count); return out == "6\n" })
		if cancel(); !errors.Is(<-done, context.Canceled) {
			t.Error("the command was not canceled")
		}
		eventually(t, "all but the other command's to go", func() bool { out, _ := b.run(count); return out == "1\n" })

		// Forty orphans, and no zombie.
		b.expect(`for i in $(seq 40); do (true &); done; while grep -qs '^State:.Z' /proc/[0-9]*/status; do sleep 0.02; done`, 0, "")
	})
}

func TestSudoGivesNoMoreThanRoot(t *testing.T) {
	each(t, func(t *testing.T, c *harness.Caller) {
		_, u := serve(t, c, "--pool", "0")
		b := u.create(hotcell.Options{})
		const posture = `grep -E '^(Uid|Cap|NoNewPrivs|Seccomp)' /proc/self/status; cat /proc/self/cgroup; ls /proc/self/fd; ulimit -n`
		var direct bytes.Buffer
		_, err := b.Exec(t.Context(), hotcell.Command{Argv: []string{"sh", "-c", posture}, User: contract.Root, Stdout: &direct})
		harness.Must(t, err)
		if harness.Contains(t, direct.String(), "Seccomp:\t2"); c.Tier != contract.GVisor { // which does not show it
			harness.Contains(t, direct.String(), "NoNewPrivs:\t1")
		}
		b.expect(fmt.Sprintf("sudo sh -c %q", posture), 0, direct.String())
		b.expect("sudo cat /proc/1/environ 2>&- || sudo touch /usr/x 2>&- || echo neither", 0, "neither\n")
		b.expect("cd /tmp; sudo -E A=b sh -c 'echo $A $PWD $HOME'; sudo -i pwd; sudo -n true", 0, "b /tmp /home/user\n/root\n")

		// A sandbox that was not asked to have a root has no way to one.
		const connect = `import socket; socket.socket(socket.AF_UNIX).connect("\0hotcell/sudo")`
		b.expect("/usr/bin/python3 -c '"+connect+"'", 0, "")
		harness.Contains(t, c.Run("--", "/usr/bin/python3", "-c", connect).Expect(t, 1, "").Stderr, "ConnectionRefusedError")
	})
}

func TestAFullDisk(t *testing.T) {
	each(t, func(t *testing.T, c *harness.Caller) {
		_, u := limited(t, c, "memory = '64m'\ndisk = '40m'")
		b := u.create(hotcell.Options{})
		if _, exit := b.run("head -c 30M /dev/zero >big; fallocate -l 1M reserved"); (exit.Code == 0) != (c.UID == 0) {
			t.Errorf("fallocate, which a watcher cannot keep up with, gave %+v", exit)
		}
		_, _ = b.Exec(t.Context(), hotcell.Command{Argv: []string{"sh", "-c", "head -c 30M /dev/zero >more"}})
		err := b.Upload(t.Context(), "last", bytes.NewReader(make([]byte, 100<<10)))
		if c.UID == 0 { // whose scratch is a filesystem
			if refusal, _ := errors.AsType[*hotcell.Error](err); refusal == nil || refusal.Status != 507 {
				t.Fatalf("the upload gave %v", err)
			}
			b.expect("rm big more && echo room >f && cat f", 0, "room\n")
			return
		}
		eventually(t, "the watcher", func() bool {
			r, err := u.Receipt(t.Context(), b.ID)
			return err == nil && r.Outcome == "disk"
		})
	})
}

func TestAStalledClientHoldsUpNobody(t *testing.T) {
	_, u := limited(t, once(t), "max-output = 'none'")
	b := u.create(hotcell.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	stalled, left := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(left)
		_, _ = b.Exec(ctx, hotcell.Command{Argv: []string{"sh", "-c", "echo $$ >pid; exec yes"}, Stdout: writerFunc(func([]byte) (int, error) {
			close(stalled)
			<-ctx.Done()
			return 0, ctx.Err()
		})})
	}()
	<-stalled
	// The command is held back, so the server is not storing its output.
	var written, before int
	eventually(t, "the flood to stand still", func() bool {
		time.Sleep(100 * time.Millisecond)
		out, _ := b.run("sed -n 's/^wchar: //p' /proc/$(cat pid)/io")
		before = written
		_, err := fmt.Sscan(out, &written)
		return err == nil && written == before
	})
	if written > 64<<20 {
		t.Errorf("%d bytes were taken for a client that read none", written)
	}
	harness.Must(t, b.Kill(t.Context()))
	cancel()
	<-left
}
