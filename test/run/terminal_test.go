//go:build linux

package run_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// A terminal is a caller's own, of 24 rows by 80 columns.
type terminal struct {
	transcript
	keyboard, device *os.File
}

func newTerminal(t *testing.T) *terminal {
	t.Helper()
	keyboard, device, err := pty.Open()
	harness.Must(t, err)
	t.Cleanup(func() { _, _ = device.Close(), keyboard.Close() })
	harness.Must(t, pty.Setsize(keyboard, &pty.Winsize{Rows: 24, Cols: 80}))
	term := &terminal{keyboard: keyboard, device: device}
	go func() { _, _ = io.Copy(term, keyboard) }() // it ends with an error when the device closes
	return term
}

// start makes cmd the terminal's foreground job.
func (term *terminal) start(c *harness.Caller, cmd *exec.Cmd) (wait func() harness.Result) {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = term.device, term.device, term.device
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
	return c.Start(cmd)
}

func (term *terminal) press(t *testing.T, keys string) {
	t.Helper()
	_, err := term.keyboard.WriteString(keys)
	harness.Must(t, err)
}

func (term *terminal) modes(t *testing.T) unix.Termios {
	t.Helper()
	modes, err := unix.IoctlGetTermios(int(term.device.Fd()), unix.TCGETS)
	harness.Must(t, err)
	return *modes
}

func TestTerminalOnlyOnRequest(t *testing.T) {
	const script = `for fd in 0 1 2; do test -t $fd && printf y || printf n; done; echo " ${TERM-unset}."`
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		c.Env = []string{"TERM=vt220"}
		term := newTerminal(t)
		r := term.start(c, shell(c, script+"; echo own >/dev/tty", "--tty"))()
		ended(t, r, receipt.Exited, 0)
		term.await(t, "yyy vt220.\r\nown\r\n")
		harness.Equal(t, "the timeout", r.Receipt.Limits[contract.LimitTimeout].Value, "none")
		harness.Equal(t, "the output limit", r.Receipt.Limits[contract.LimitMaxOutput].Value, "none")

		ended(t, term.start(c, shell(c, script))(), receipt.Exited, 0)
		term.await(t, "nnn unset.")
	})
}

func TestTerminalResize(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		term := newTerminal(t)
		wait := term.start(c, shell(c, "trap 'stty size; exit 7' WINCH; sleep 100 & stty size; wait", "-t"))
		term.await(t, "24 80\r\n")
		harness.Must(t, pty.Setsize(term.keyboard, &pty.Winsize{Rows: 50, Cols: 132}))
		term.await(t, "50 132\r\n")
		ended(t, wait(), receipt.Exited, 7)
	})
}

func TestCtrlC(t *testing.T) {
	const sleeper = `exec ` + python + ` -c 'import signal, time
signal.signal(signal.SIGINT, signal.SIG_DFL); print("ready", flush=True); time.sleep(100)'`
	for name, test := range map[string]struct {
		script, tty, shows string
		outcome            receipt.Outcome
		code               int
	}{
		"is a key to a raw terminal":    {"stty raw; echo ready; head -c 1 | od -An -tx1", "true", " 03", receipt.Exited, 0},
		"signals the job inside":        {sleeper, "true", "", receipt.Signaled, 130},
		"cancels a run that has no tty": {sleeper, "false", "^C", receipt.Canceled, 130},
	} {
		t.Run(name, func(t *testing.T) {
			harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
				term := newTerminal(t)
				wait := term.start(c, shell(c, test.script, "--tty="+test.tty))
				term.await(t, "ready")
				term.press(t, "\x03")
				ended(t, wait(), test.outcome, test.code)
				// Linux signals before it echoes, so a terminal inside may have closed by then.
				if test.shows != "" {
					term.await(t, test.shows)
				}
			})
		})
	}
}

func TestTerminalModesAreRestored(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		for _, outcome := range []receipt.Outcome{receipt.Exited, receipt.Canceled} {
			term := newTerminal(t)
			before := term.modes(t)
			cmd := shell(c, "stty -echo; echo ready; read line", "-t")
			wait := term.start(c, cmd)
			term.await(t, "ready")
			harness.Equal(t, "the cooked modes during the run", term.modes(t).Lflag&(unix.ICANON|unix.ECHO|unix.ISIG), 0)
			if outcome == receipt.Exited {
				term.press(t, "\r")
				ended(t, wait(), outcome, 0)
			} else {
				harness.Must(t, cmd.Process.Signal(syscall.SIGTERM))
				ended(t, wait(), outcome, 143)
			}
			harness.Equal(t, "the modes afterwards", term.modes(t), before)
		}
	})
}

func TestPipedStdinEndsOnATerminal(t *testing.T) {
	harness.EachTier(t, func(t *testing.T, c *harness.Caller) {
		for _, input := range []string{"", "a line\n", "half a line"} {
			cmd := shell(c, `echo "got $(wc -c)."`, "-t", "--timeout", "30s")
			cmd.Stdin = strings.NewReader(input)
			r := c.Start(cmd)()
			ended(t, r, receipt.Exited, 0)
			harness.Contains(t, r.Stdout, fmt.Sprintf("got %d.", len(input)))
		}
	})
}
