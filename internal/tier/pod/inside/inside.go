//go:build linux

// Package inside is hotcell's part in a pod, and what the host says to it. The init container, in
// the operator's image, tests the network and takes in the files. Only then does the sandbox's
// own image start, with the agent as its first process.
//
// Any program that imports this package becomes one of the two when that is its only argument.
package inside

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// The arguments that choose a role.
const (
	Furnish = "pod-furnish"
	Serve   = "pod-serve"
)

// Both containers have the pod's two volumes at these paths. The sandbox cannot write OwnDir.
const (
	OwnDir     = "/run/hotcell"
	ScratchDir = "/run/hotcell-scratch"
	// AgentFile is in OwnDir.
	AgentFile = "agent"
	// LentFolder, in OwnDir, holds the read-only files under their numbers.
	LentFolder = "lent"
)

// Version changes when the agent image and the host could misunderstand each other.
const Version = 2

// attachPatience is how long a container waits for its maker, who may have died.
const attachPatience = 2 * time.Minute

// An Order is the first message to either container, and gets a [Report].
type Order struct {
	Version int
	// Targets are addresses at which something listens, and which the pod must not reach.
	Targets []string `json:",omitempty"`
	// Folders are those of the scratch: the first container makes them, and the second has them as mounts.
	Folders []string `json:",omitempty"`

	Limits  contract.Limits
	Session bool
	// Ports, if any, are those on which connections to names go to the gateway.
	Ports []uint16 `json:",omitempty"`
}

// A Report answers an [Order], or a bundle.
type Report struct {
	Error string `json:",omitempty"`
	// Reached is the target that took a connection, if one did.
	Reached string `json:",omitempty"`
	Kernel  string `json:",omitempty"`
	// Env is the container's, which is how the host learns the image's.
	Env []string `json:",omitempty"`
}

func init() {
	if len(os.Args) != 2 || os.Args[1] != Furnish && os.Args[1] != Serve || os.Getpid() != 1 {
		return
	}
	// This goroutine is tied to the main thread, which would slow each wake-up.
	go func() {
		if err := run(os.Args[1]); err != nil && !errors.Is(err, io.EOF) {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}()
	select {}
}

func run(role string) error {
	abandoned := time.AfterFunc(attachPatience, func() {
		fmt.Fprintln(os.Stderr, "no hotcell attached to the pod")
		os.Exit(1)
	})
	// Go exits at once when a write to descriptor 1 finds the other end closed.
	out, err := unix.FcntlInt(1, unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	host, err := answer(os.Stdin, os.NewFile(uintptr(out), "channel"))
	var order Order
	if err == nil {
		err = wire.Read(host, &order, wire.MaxRequest)
	}
	switch abandoned.Stop(); {
	case err != nil:
		return fmt.Errorf("read the order: %v", err) //nolint:errorlint // Here the stream's end is a failure.
	case order.Version != Version:
		return refuse(host, errors.New("the agent image is of another release: set HOTCELL_POD_AGENT_IMAGE to that of this hotcell"))
	case role == Furnish:
		return furnish(host, &order)
	default:
		return serve(host, &order)
	}
}

// refuse reports a failure and waits for the host to leave, so that the report is not cut off.
func refuse(host io.ReadWriter, cause error) error {
	if wire.Write(host, Report{Error: cause.Error()}) == nil {
		_, _ = io.Copy(io.Discard, host) // an error is the end too
	}
	return errors.New("the sandbox could not be set up") // this is logged, and the cause may name a file
}
