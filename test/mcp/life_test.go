//go:build linux

package mcp_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

const initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`

func command(line string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"run_command","arguments":{"command":%q}}}`, line)
}

func TestTheSandboxGoesWithItsClient(t *testing.T) {
	c := once(t)
	s := c.Serve("--pool", "0")
	c.Env = append(c.Env, "E2B_API_KEY="+s.Key)
	// All of them share a state directory with the server, and with this one.
	bystander := local(t, c)
	bystander.sh("echo still here >f")
	// Within gVisor the host sees no command, but it has the log, and one more runsc than the bystander's.
	others := len(c.Runtimes(""))
	running := func(seconds string) bool {
		return len(harness.Processes("cmdline", "sleep\x00"+seconds+"\x00")) > 0 ||
			len(c.Runtimes("")) > others && strings.Contains(c.Do("audit", "list", "--json").Stdout, seconds)
	}
	for i, flags := range []string{"--preload= --tier " + string(harness.Mounted()), "--server " + s.URL + " --template base"} {
		for j, signal := range []syscall.Signal{0, syscall.SIGTERM} {
			cmd, seconds := c.Command(strings.Fields("mcp "+flags)...), fmt.Sprintf("100.%d%d%d", i, j, os.Getpid())
			stdin, _ := cmd.StdinPipe()
			stdout, _ := cmd.StdoutPipe()
			harness.Must(t, cmd.Start())
			fmt.Fprintf(stdin, "\uFEFF%s\r\n\nno JSON\n%s\n", initialize, command("echo noise; sleep "+seconds))
			harness.Eventually(t, time.Minute, "the command", func() bool { return running(seconds) })
			if signal == 0 {
				harness.Must(t, stdin.Close())
			} else {
				harness.Must(t, cmd.Process.Signal(signal))
			}
			for lines := bufio.NewScanner(stdout); lines.Scan(); {
				var message struct{ JSONRPC string }
				if json.Unmarshal(lines.Bytes(), &message) != nil || message.JSONRPC != "2.0" {
					t.Errorf("stdout has %q", lines.Text())
				}
			}
			harness.Must(t, cmd.Wait())
			harness.Equal(t, "whether the command is left", running(seconds), false)
			harness.Equal(t, "the number of receipts", len(c.Receipts()), 2*i+j+1)
		}
	}
	bystander.sh("cat f", "still here")
	harness.Must(t, bystander.Close())
	c.CheckLog()
}

func TestASandboxThatHasEndedIsReplaced(t *testing.T) {
	c := once(t)
	s := c.Serve("--pool", "0")
	for _, m := range []*client{remote(t, c, s), overHTTP(t, s, "")} {
		harness.Equal(t, "the number of sandboxes before a call", len(sandboxes(t, s)), 0)
		m.sh("touch f")
		b := sandboxes(t, s)[0]
		if left := time.Until(b.Deadline); left < 50*time.Minute {
			t.Errorf("an idle conversation loses its sandbox in %v", left)
		}
		harness.Must(t, api(t, s).Kill(t.Context(), b.ID))
		m.sh("test ! -e f && echo fresh", "The sandbox had ended: the sandbox was killed by its tenant.", "fresh")
		harness.Equal(t, "the next call's text", m.sh("echo again"), "again\n")
		harness.Must(t, m.Close())
	}
}
