//go:build linux

package agent

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
)

// The bounds on sudo: commands at once, and the size of a request and the wait for it.
const (
	mostSudos    = 64
	maxSudoBytes = 1 << 20
	sudoPatience = 10 * time.Second
)

// serveSudo starts commands for the workload, each confined just as one of the host's is.
// The socket is abstract, and so belongs to the sandbox's own network namespace.
func (a *agent) serveSudo() error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	listener := os.NewFile(uintptr(fd), "sudo")
	if err := errors.Join(unix.Bind(fd, &unix.SockaddrUnix{Name: wire.SudoSocket}), unix.Listen(fd, mostSudos)); err != nil {
		return err
	}
	go func() {
		slots := make(chan struct{}, mostSudos)
		for {
			var conn int
			if when(listener, func(fd int) (err error) {
				conn, _, err = unix.Accept4(fd, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
				return err
			}) != nil {
				time.Sleep(10 * time.Millisecond) // out of descriptors or memory, for now
				continue
			}
			slots <- struct{}{}
			shim := os.NewFile(uintptr(conn), "sudo")
			// Here, so that only one request at a time is in the agent's memory.
			p, reply := a.startSudo(shim)
			go func() {
				defer func() { <-slots }()
				defer shim.Close()
				if p != nil {
					reply.Exit = a.followSudo(shim, p)
				}
				_ = wire.Write(shim, reply) // the shim may have gone
			}()
		}
	}()
	return nil
}

func (a *agent) startSudo(shim *os.File) (*process, wire.Reply) {
	_ = shim.SetReadDeadline(time.Now().Add(sudoPatience)) // fails only on a closed file
	defer shim.SetReadDeadline(time.Time{})                //nolint:errcheck // As above.
	p := &process{exited: make(chan struct{})}
	var command wire.Command
	var status int
	stdio, err := receiveStdio(shim, p)
	defer closeAll(stdio)
	if err == nil {
		err = wire.Read(shim, &command, maxSudoBytes)
	}
	if err == nil {
		status, err = a.launch(p, &wire.Command{Argv: command.Argv, Env: command.Env, Dir: command.Dir, Root: command.Root}, stdio)
	}
	if err != nil {
		return nil, wire.Reply{Error: err.Error(), Status: status}
	}
	return p, wire.Reply{}
}

// receiveStdio also puts p in the tree of the command that called sudo.
func receiveStdio(shim *os.File, p *process) (fds []int, err error) {
	const count, size = 3, 4
	rights := make([]byte, unix.CmsgSpace(count*size))
	err = when(shim, func(fd int) error {
		_, n, _, _, err := unix.Recvmsg(fd, make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
		if err != nil {
			return err
		}
		messages, _ := unix.ParseSocketControlMessage(rights[:n]) // the kernel wrote it
		for _, message := range messages {
			more, _ := unix.ParseUnixRights(&message)
			fds = append(fds, more...)
		}
		peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err == nil {
			p.tree = proctree.CommandMarkOf(int(peer.Pid))
		}
		return err
	})
	if err == nil && len(fds) != count {
		err = errors.New("sudo must pass its stdin, stdout and stderr")
	}
	// Where the host has set the limit, no process has a mark.
	var own unix.Rlimit
	if err == nil && p.tree == 0 && unix.Getrlimit(proctree.CommandLimit, &own) == nil && own.Max == unix.RLIM_INFINITY {
		err = errors.New("the caller of sudo has gone")
	}
	return fds, err
}

// followSudo passes on the shim's signals, and its death, until the command has ended.
func (a *agent) followSudo(shim *os.File, p *process) wire.Exit {
	go func() {
		var signal [1]byte
		for _, err := shim.Read(signal[:]); err == nil; _, err = shim.Read(signal[:]) {
			a.reaper.signalGroup(p, unix.Signal(signal[0]))
		}
		a.reaper.signalGroup(p, unix.SIGKILL)
	}()
	<-p.exited
	return p.exit
}
