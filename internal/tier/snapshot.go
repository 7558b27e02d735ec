package tier

import (
	"context"
	"io"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// FilesPart names the file of a snapshot that is a bundle of all that the workload had written.
const FilesPart = "files"

// A Restore is the snapshot from which a sandbox starts.
type Restore struct {
	// Dir holds its files, which have been checked. Others may read them, and none may be changed.
	Dir string
	// Memory asks for what a [Saving] wall has saved. The agent then has its processes already.
	Memory bool
	// Agent, if set, is the binary of another hotcell, which that memory has mapped.
	Agent string
}

// A Saving wall can be saved with its memory.
type Saving interface {
	Wall
	// Runtime names all that must be the same for that to be restored.
	Runtime() string
	// Stop stops the whole sandbox, whose channel is quiet, until goOn is called or the wall is
	// destroyed. After an error it is running.
	Stop(ctx context.Context) (goOn func() error, err error)
	// Save writes the memory of a sandbox that is stopped, as files in a folder.
	Save(ctx context.Context, dir string) error
	// Wake returns what the agent of one that was restored needs, in order to be renewed.
	Wake() []byte
}

// A Packing wall has the host read and write its files, where the agent otherwise would. It
// applies those of its plan's [Restore] as it is built.
type Packing interface {
	Saving
	// Pack is for a sandbox that is stopped. It gives receive a bundle of the named areas.
	Pack(ctx context.Context, areas *wire.Areas, receive func(io.Reader) error) error
}

// A Volume is a folder of the host that a workload may write, and that outlasts it.
type Volume struct {
	// Path is where it lies inside.
	Name, Path string
	// Dir has its owners as an image's layers do.
	Dir string
	// Size is its quota, in bytes, which its owner enforces.
	Size int64
}
