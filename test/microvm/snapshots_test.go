//go:build linux && microvm

package microvm_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

func TestSnapshots(t *testing.T) {
	eachMonitor(t, caller, func(t *testing.T, c *harness.Caller, monitor string) {
		flags := []string{"--template", "base=" + c.Write("base.toml", "image = 'tools'\n[limits]\nmemory = '128m'\ndisk = '64m'\n"), "--pool", "0"}
		s := c.Serve(flags...)
		says := func(b *hotcell.Sandbox, script string) string {
			t.Helper()
			var out strings.Builder
			_, err := b.Exec(t.Context(), hotcell.Command{Argv: []string{"sh", "-c", script}, Stdout: &out, Stderr: &out})
			harness.Must(t, err)
			return strings.TrimSpace(out.String())
		}
		_, source := create(t, s, s.Key)
		// The process waits for the instance to change, and draws at once.
		says(source, `echo kept >note; sudo rm /etc/issue; read -r was </etc/hotcell/instance
			(while read -r now </etc/hotcell/instance; [ "$now" = "$was" ]; do sleep 0.1; done; read -r u </proc/sys/kernel/random/uuid; echo $u >drawn; exec sleep 1000) >/dev/null 2>&1 &
			echo $! >pid`)
		const files, drawn = "cat note; ls /etc/issue 2>/dev/null", "until [ -s drawn ]; do sleep 0.1; done; cat drawn"
		copies, memory, err := source.Fork(t.Context(), 2, 10*time.Minute)
		if harness.Must(t, err); !memory {
			t.Fatal("the fork has no memory")
		}
		if first, second := says(copies[0], drawn), says(copies[1], drawn); len(first) != 36 || first == second {
			t.Errorf("the copies drew %q and %q", first, second)
		}
		harness.Equal(t, "the source", says(source, files+"; ls drawn 2>/dev/null"), "kept")

		harness.Must(t, copies[0].Pause(t.Context()))
		harness.Must(t, s.Cmd.Process.Kill())
		s.Wait()
		client, err := hotcell.New(hotcell.Config{URL: c.Serve(flags...).URL, Key: s.Key})
		harness.Must(t, err)
		time.Sleep(3 * time.Second) // for the clock to fall behind
		resumed, err := client.Connect(t.Context(), copies[0].ID, 10*time.Minute)
		harness.Must(t, err)
		before := time.Now().Unix()
		if now, _ := strconv.ParseInt(says(resumed, "date +%s"), 10, 64); now < before-1 || now > time.Now().Unix()+1 {
			t.Errorf("the clock says %d, and the host's %d", now, before)
		}
		harness.Equal(t, "after a restart", says(resumed, files+"; cat /proc/$(cat pid)/comm"), "kept\nsleep")

		if monitor == "qemu" { // the rest is the agent's work, under any monitor
			harness.Must(t, resumed.PauseFiles(t.Context()))
			_, err = client.Connect(t.Context(), resumed.ID, 0)
			harness.Must(t, err)
			harness.Equal(t, "with only its files", says(resumed, files+"; grep -lx sleep /proc/*/comm"), "kept")
		}
		harness.Must(t, resumed.Kill(t.Context()))
		expectNothingLeft(t, c)
	})
}

func TestATemplateStartsFromItsMemory(t *testing.T) {
	c := caller(t)
	s := c.Serve("--template", "base="+c.Write("base.toml", "image = 'tools'\n[limits]\nmemory = '128m'\ndisk = '64m'\n"), "--pool", "0")
	call := func(method, path, body string) (reply struct{ BuildID, Status, Message string }) {
		r, err := http.NewRequestWithContext(t.Context(), method, s.URL+path, strings.NewReader(body))
		harness.Must(t, err)
		r.Header.Set("X-API-Key", s.Key)
		response, err := http.DefaultClient.Do(r)
		harness.Must(t, err)
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body) // a start has none
		if _ = json.Unmarshal(text, &reply); response.StatusCode >= 300 || reply.Status == "error" {
			t.Fatalf("%s", text)
		}
		return reply
	}
	build := "/templates/built/builds/" + call("POST", "/v3/templates", `{"name": "built"}`).BuildID
	call("POST", "/v2"+build, `{"fromTemplate": "base", "steps": [{"type": "RUN", "args": ["echo step >/tmp/log"]}],
		"startCmd": "echo $$ >/tmp/pid; echo started >>/tmp/log; exec sleep 1000", "readyCmd": "grep started /tmp/log"}`)
	harness.Eventually(t, 5*time.Minute, "the build", func() bool { return call("GET", build+"/status", "").Status == "ready" })
	client, err := hotcell.New(hotcell.Config{URL: s.URL, Key: s.Key})
	harness.Must(t, err)
	b, err := client.Create(t.Context(), hotcell.Options{Template: "built"})
	harness.Must(t, err)
	var out strings.Builder
	_, err = b.Exec(t.Context(), hotcell.Command{Argv: []string{"sh", "-c", "cat /tmp/log /proc/$(cat /tmp/pid)/comm"}, Stdout: &out})
	harness.Must(t, errors.Join(err, b.Kill(t.Context())))
	harness.Equal(t, "what it has", out.String(), "step\nstarted\nsleep\n")
	r, err := client.Receipt(t.Context(), b.ID)
	harness.Must(t, err)
	harness.Contains(t, string(r.JSON), `"memory":true`)
	disks, _ := filepath.Glob(c.State + "/builds/default/disks/image-*")
	harness.Equal(t, "the tenant's own disks", len(disks), 2)
}
