//go:build linux

// Package sudo is the command of that name inside a sandbox. No program there can gain
// privileges, so it asks the agent to run the command, on its own stdio.
//
// Any program that imports this package becomes it when it is executed under [Name].
package sudo

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// Name is the base of the argv[0] that makes a program sudo.
const Name = "sudo"

// Like the agent, it does not wait for the rest of the program to be initialized.
func init() {
	if len(os.Args) == 0 || path.Base(os.Args[0]) != Name {
		return
	}
	code, err := run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sudo:", err)
		code = 1
	}
	os.Exit(code)
}

func run() (code int, err error) {
	dir, err := os.Getwd()
	if err != nil {
		return 0, err
	}
	command, err := parse(os.Args[1:], os.Environ(), dir)
	if command == nil {
		return 0, err
	}
	signals := make(chan os.Signal, 8)
	for _, sig := range []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH} {
		if !signal.Ignored(sig) { // as some are under nohup, or in the background
			signal.Notify(signals, sig)
		}
	}
	agent, err := ask(command)
	if err != nil {
		return 0, fmt.Errorf("cannot reach the sandbox's agent: %w", err)
	}
	go func() {
		for sig := range signals {
			_, _ = agent.Write([]byte{byte(sig.(unix.Signal))}) // the command may have ended
		}
	}()
	var reply wire.Reply
	switch err := wire.Read(agent, &reply, wire.MaxReply); {
	case err != nil:
		return 0, fmt.Errorf("the sandbox's agent did not answer: %w", err)
	case reply.Error != "":
		return 0, fmt.Errorf("%s: %s", command.Argv[0], reply.Error)
	case reply.Exit.Signal != 0:
		return 128 + int(reply.Exit.Signal), nil
	default:
		return int(reply.Exit.Code), nil
	}
}

func ask(command *wire.Command) (*os.File, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Connect(fd, &unix.SockaddrUnix{Name: wire.SudoSocket})
	}
	if err == nil {
		err = unix.Sendmsg(fd, []byte{0}, unix.UnixRights(0, 1, 2), nil, 0)
	}
	agent := os.NewFile(uintptr(fd), "agent")
	if err == nil {
		err = wire.Write(agent, command)
	}
	return agent, err
}
