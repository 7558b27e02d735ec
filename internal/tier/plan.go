package tier

import (
	"context"
	"io"
	"net/netip"
	"os"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/input"
	"github.com/hotcell-sandbox/hotcell/internal/workspace"
)

// A Plan is what is fixed when a sandbox is provisioned. The command and its
// environment bind later, at the start.
type Plan struct {
	// Context ends if the caller gives up on a wall that is slow to build.
	Context context.Context
	// ID is unique, and safe in a file name.
	ID string
	// Tenant is set on a server. A wall shares the processors among tenants before sandboxes.
	Tenant string
	// Replica is set on a server with a shared database.
	Replica *Replica
	// Folder is a path on the host's disk that a wall may make, and must then remove.
	Folder string
	// Cache, if set, is a folder of the tenant's own, for what a wall derives from an image that is private.
	Cache string
	// Limits has every default filled in.
	Limits contract.Limits
	Image  *image.Layout
	Inputs []*input.Input
	// Workspace, if set, is what the working directory starts as. It never changes.
	Workspace *workspace.Folder
	Volumes   []Volume
	// Restore, if set, is what a session starts from.
	Restore *Restore
	// Connections asks that the workload's TCP connections be handed to the agent,
	// for the gateway. Of those to loopback, only the ones to Loopback are.
	Connections bool
	Loopback    []netip.AddrPort
	// Targets are those of the contract's rules, for a wall that cannot capture every connection.
	Targets []contract.Target
	// Dedicated asks a remote tier for a machine that no other sandbox shares.
	Dedicated bool
	// Broker is set if the workload has operations. It is for a tier with no network to capture.
	Broker Broker
	// Session is set for a sandbox that runs many commands. It can be frozen, has sudo if
	// it has a root, and loses one process and not all when memory runs out.
	Session bool
	// Parent, if set, is a socket for the sandbox's one command, which forks itself into the
	// sandboxes that are built Beneath this one. Both are for a tier that is Forking.
	Parent  *os.File
	Beneath Parent
}

// A Broker makes a sandbox's calls.
type Broker interface {
	// Serve answers a connection's HTTP request, and closes it.
	Serve(conn io.ReadWriteCloser)
	// Call returns the reply's JSON, or nil once ctx has ended.
	Call(ctx context.Context, name, key string, arguments []byte) []byte
}

// Own returns the paths of the files that each sandbox is given anew.
func (p *Plan) Own() (paths []string) {
	for _, e := range p.Image.Entries {
		if e.Unique {
			paths = append(paths, e.Path)
		}
	}
	return paths
}
