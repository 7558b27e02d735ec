//go:build linux

package agent

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// This file is for an agent in a virtual machine, which may be cloned before it has a channel,
// and whose cgroups the host cannot see.

// awaitChannel says on stdin that the agent has started. It is then sent the channel, and the
// workspace's upper layer if there is one.
func (a *agent) awaitChannel() (*os.File, error) {
	if _, err := unix.Write(0, []byte{0}); err != nil {
		return nil, err
	}
	control := make([]byte, unix.CmsgSpace(2*4))
	_, size, _, _, err := unix.Recvmsg(0, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	messages, _ := unix.ParseSocketControlMessage(control[:size]) // the kernel wrote it
	if len(messages) != 1 {
		return nil, errors.Join(errors.New("no channel came"), err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	} else if len(fds) > 1 {
		a.Changes = fds[1]
	}
	return os.NewFile(uintptr(fds[0]), "channel"), nil
}

// meters reads the workload's cgroup. A meter that the kernel lacks shows zero.
func (a *agent) meters() *wire.Meters {
	if !a.Machine {
		return nil
	}
	cache := a.meter("memory.stat", "active_file", "inactive_file")
	return &wire.Meters{
		Memory: a.meter("memory.current") - cache, Cache: cache, PeakMemory: a.meter("memory.peak"), OOMKills: a.meter("memory.events", "oom_kill"),
		Pids: a.meter("pids.current"), PeakPids: a.meter("pids.peak"), ForksRefused: a.meter("pids.events", "max"),
		IOBytes: a.meter("io.stat", "rbytes", "wbytes"),
	}
}

// meter adds up the numbers that follow any of keys, or with none returns the only one.
func (a *agent) meter(file string, keys ...string) (total int64) {
	var page [4096]byte
	fd, err := unix.Open(a.Cgroup+"/"+file, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	size, _ := unix.Read(fd, page[:]) // without it there are no words
	wanted := len(keys) == 0
	for word := range strings.FieldsSeq(strings.ReplaceAll(string(page[:max(size, 0)]), "=", " ")) {
		if wanted {
			n, _ := strconv.ParseInt(word, 10, 64) // what is no number adds nothing
			total += n
		}
		wanted = slices.Contains(keys, word)
	}
	return total
}
