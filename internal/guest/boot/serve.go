//go:build linux

package boot

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// serveAgent does for the agent what a snapshot needs and it has no right to do, until it has ended.
func (g *guest) serveAgent() error {
	for {
		var request wire.InitRequest
		if wire.Read(g.handover, &request, maxRequest) != nil {
			return nil //nolint:nilerr // The agent has ended.
		}
		var reply wire.Reply
		channel, err := g.carryOut(&request)
		if err != nil {
			reply.Error = err.Error()
		}
		if err = wire.Write(g.handover, reply); err == nil && channel != 0 {
			err = errors.Join(g.handOver(channel), unix.Close(channel))
		}
		if err != nil {
			return err
		}
	}
}

func (g *guest) handOver(fds ...int) error {
	return unix.Sendmsg(int(g.handover.Fd()), []byte{0}, unix.UnixRights(fds...), nil, 0)
}

func (g *guest) carryOut(request *wire.InitRequest) (channel int, err error) {
	if request.Channel && g.Vsock {
		return g.accept()
	} else if request.Freeze == nil {
		return 0, errors.New("a serial port has only one connection")
	}
	// First, so that no process draws on the entropy or the clock of the snapshot.
	if request.Wake != nil {
		var w Wake
		if err = json.Unmarshal(request.Wake, &w); err == nil {
			_, err = g.wake(&w, true)
		}
		if err != nil {
			return 0, err
		}
	}
	return 0, freeze(*request.Freeze)
}

func freeze(frozen bool) error {
	state := map[bool]int{false: 0, true: 1}[frozen]
	if err := set(WorkloadCgroup+"/cgroup.freeze", state); err != nil || !frozen {
		return err
	}
	for began := time.Now(); time.Since(began) < 30*time.Second; time.Sleep(time.Millisecond) {
		if events, err := os.ReadFile(WorkloadCgroup + "/cgroup.events"); err != nil || bytes.Contains(events, []byte("frozen 1")) {
			return err
		}
	}
	return fmt.Errorf("the workload did not stop: %w", unix.ETIMEDOUT)
}
