//go:build linux

package inside

import (
	"fmt"
	"io"
	"net/netip"
	"os"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/agent"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/linux/capture"
	"github.com/hotcell-sandbox/hotcell/internal/linux/seccomp"
	"github.com/hotcell-sandbox/hotcell/internal/tier/local"
)

// serve becomes the agent. Filters are compiled here, since the node's processor need not be the host's.
func serve(host io.ReadWriter, order *Order) error {
	limits := &order.Limits
	// FileSize also bounds the termination log, which is a file on the node that anyone may write.
	config := &agent.Config{OneID: true, OpenFiles: uint64(limits.OpenFiles), Processes: uint64(limits.Pids), FileSize: local.MaxFileSize(limits)}
	if mounts, err := mountinfo.GetMounts(nil); err != nil {
		return refuse(host, fmt.Errorf("list the mounts: %w", err))
	} else if err := checkMounts(mounts, append(order.Folders, ScratchDir), unix.Access); err != nil {
		return refuse(host, err)
	} else if err := listen(config, order.Ports); err != nil {
		return refuse(host, fmt.Errorf("listen for the gateway: %w", err))
	} else if err := agent.InstallFilter(local.Filters(config, order.Session, seccomp.Container())); err != nil {
		return refuse(host, err)
	}
	m := newMeters(limits)
	if err := wire.Write(host, Report{Env: os.Environ()}); err != nil {
		return err
	}
	return agent.Serve(host, config, &agent.Remote{Glob: doublestar.MatchUnvalidated, Meters: m.read, Terminated: m.settle})
}

// listen opens the resolver on loopback, and a listener for each port on every address.
func listen(config *agent.Config, ports []uint16) error {
	if len(ports) == 0 {
		return nil
	}
	sockets := []agent.Socket{agent.Socket(capture.Bound(unix.SOCK_DGRAM, netip.MustParseAddrPort("127.0.0.1:53")))}
	for _, port := range ports {
		sockets = append(sockets, agent.Socket(capture.Bound(unix.SOCK_STREAM, netip.AddrPortFrom(netip.IPv4Unspecified(), port))))
	}
	return config.OpenSockets(sockets)
}
