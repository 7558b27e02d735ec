//go:build linux

package verify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/linux/capture"
)

// The checks of the gateway name public, private and metadata addresses. So they run
// in a network namespace of their own, where their mocks hold every address, and
// from which no packet can leave even if the gateway is broken.

// isolatedVariable tells a verification that it is the one in that namespace.
const isolatedVariable = "HOTCELL_VERIFY_ISOLATED"

// isolate has a second verification make the gateway's checks, and returns them.
func (l *lab) isolate(ctx context.Context, tier contract.Tier, checks []check) ([]Check, error) {
	args := []string{"verify", "--json", "--tier", string(tier), fmt.Sprint("--forked=", l.forked)}
	for _, c := range checks {
		args = append(args, "--promise", string(c.promise))
	}
	cmd := exec.CommandContext(ctx, l.hotcell, args...)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 30*time.Second
	// Only Go's resolver is sure to stay within the namespace.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), isProxySetting), isolatedVariable+"=1", "GODEBUG=netdns=go")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWNET | unix.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
			AmbientCaps: []uintptr{unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE},
		}
	}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	var report Report
	if json.Unmarshal(output, &report) != nil {
		return nil, skip("cannot make a network namespace for it: %v %.300s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	return report.Checks, nil
}

func isProxySetting(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return strings.HasSuffix(strings.ToLower(name), "_proxy")
}

// claimEveryAddress readies the namespace, and refuses to touch one that is in use.
func claimEveryAddress() error {
	links, err := net.Interfaces()
	if err != nil || slices.ContainsFunc(links, func(link net.Interface) bool { return link.Flags&net.FlagUp != 0 }) {
		return errors.Join(fmt.Errorf("%s is set, but this network namespace is not a new one", isolatedVariable), err)
	}
	return capture.MakeAllLocal()
}
