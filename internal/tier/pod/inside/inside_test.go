//go:build linux

package inside

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"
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

func TestOnlyAFolderThatCouldBeFilledIsRefused(t *testing.T) {
	root, _ := filepath.EvalSymlinks(t.TempDir())
	for _, dir := range []string{"open", "shut/inner", "deep/inner/open", "home/open"} {
		if err := os.MkdirAll(filepath.Join(root, dir), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(os.WriteFile(root+"/log-open", nil, 0o600), os.Symlink("home/open", root+"/link")); err != nil {
		t.Fatal(err)
	}
	access := func(name string, _ uint32) error {
		if strings.HasSuffix(name, "open") {
			return nil
		}
		return unix.EACCES
	}
	for more, refused := range map[string]bool{
		"open ext4 rw": true, "open 9p rw": true, "open virtiofs rw": true, "deep ext4 rw": true, "home/open ext4 rw": true,
		"open ext4 ro,relatime": false, "open tmpfs rw": false, "shut ext4 rw": false, "log-open ext4 rw": false, "home ext4 rw": false, "hidden ext4 rw": false,
	} {
		f := strings.Fields(more)
		mounts := []*mountinfo.Info{{Mountpoint: root + "/home/open", FSType: "ext4", Options: "rw"}, {Mountpoint: root + "/" + f[0], FSType: f[1], Options: f[2]}}
		if err := checkMounts(mounts, []string{root + "/link"}, access); (err != nil) != refused {
			t.Errorf("%s: got %v", more, err)
		}
	}
}
