//go:build linux

package inside

import (
	"bytes"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestOnlyTheHostCanReadStdout(t *testing.T) {
	const secret = "what the workload printed"
	logs := map[string]bool{}
	for range 2 {
		var stdin, stdout bytes.Buffer
		host, _ := Call(duplex{&stdout, &stdin})
		container, _ := answer(&stdin, &stdout)
		_, _ = io.WriteString(container, secret)
		logged := stdout.String()
		if got, _ := io.ReadAll(host); string(got) != secret || strings.Contains(logged, secret) || logs[logged] {
			t.Errorf("the host read %q, and the node logged %q", got, logged)
		}
		logs[logged] = true
	}
}

func TestIsolationIsAwaited(t *testing.T) {
	listen := func() net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		return listener
	}
	open, closed := listen(), listen()
	_ = closed.Close()
	targets := []string{closed.Addr().String(), open.Addr().String()}
	if reached, err := awaitIsolation(targets, 0); reached != targets[1] || err != nil {
		t.Errorf("with one target open: %q, %v", reached, err)
	}
	time.AfterFunc(100*time.Millisecond, func() { _ = open.Close() })
	if reached, err := awaitIsolation(targets, time.Minute); reached != "" || err != nil {
		t.Errorf("with a policy that comes late: %q, %v", reached, err)
	}
}

func TestAFailureToTryIsNotIsolation(t *testing.T) {
	if _, err := awaitIsolation([]string{"no port"}, 0); err == nil {
		t.Error("a malformed target counted as blocked")
	}
	if isBlocked(os.NewSyscallError("socket", unix.EPERM)) {
		t.Error("a socket that was never made counted as blocked")
	}
}
