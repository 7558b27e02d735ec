//go:build linux && microvm

package microvm_test

import (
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
