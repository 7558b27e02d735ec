//go:build linux

package agent

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// A Remote is what an agent needs on another machine, where it has no capability and the host
// cannot look in.
type Remote struct {
	Glob   wire.Glob
	Meters func() *wire.Meters
	// Terminated is called once the workload is gone.
	Terminated func()
}

// Serve is the agent of a program that has been initialized already. It returns when the channel ends.
func Serve(channel io.ReadWriter, config *Config, remote *Remote) error {
	awaitGlob = func() wire.Glob { return remote.Glob }
	a := &agent{Config: *config, remote: remote, processes: map[int]*process{}}
	return a.serve(func() (io.ReadWriter, error) { return channel, nil })
}

// A remote agent cannot redirect a connection. The gateway's own addresses are all in 198.18.0.0/15,
// so it shows the workload each of them with LoopbackNet as its first byte, and listens there.
const (
	LoopbackNet = 127
	gatewayNet  = 198
)

// toLoopback changes the address in a DNS answer. The gateway gives one record at most, and puts it last.
func toLoopback(answer []byte) {
	const answerCount, addressSize = 7, 4
	if at := len(answer) - addressSize; at > headerSize && answer[answerCount] == 1 && answer[at] == gatewayNet {
		answer[at] = LoopbackNet
	}
}

// fromLoopback returns the gateway's address for the one on which a connection came in.
func fromLoopback(fd int) (string, error) {
	own, err := unix.Getsockname(fd)
	to, ok := own.(*unix.SockaddrInet4)
	if !ok || to.Addr[0] != LoopbackNet || to.Addr[1]&^1 != 18 {
		return "", errors.Join(err, os.ErrNotExist)
	}
	return fmt.Sprintf("%d.%d.%d.%d:%d", gatewayNet, to.Addr[1], to.Addr[2], to.Addr[3], to.Port), nil
}
