//go:build linux

package tier

import (
	"errors"

	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
)

// A Forking tier can fork a process of one sandbox into another. Each of its walls
// is a [Parent] or a [Nested] if its plan asks for that.
type Forking interface {
	Tier
	Forks()
}

// A Nested wall is one that has been built beneath a [Parent].
type Nested interface {
	Wall
	// Admit has the parent's command fork into the sandbox, under every control of the
	// account's own commands, and returns the new process's id inside. It is called once,
	// before any workload runs. After an error the wall must be destroyed.
	Admit(Forker) (pid int, err error)
}

// A Forker is a parent's command.
type Forker interface {
	// Fork hands it descriptors, and has write fill in a script in which they are numbered from
	// first. The command takes the first step itself, and a go-between the rest, which then
	// forks and ends.
	Fork(fds []int, write func(s *spawn.Script, first int)) (pid int, err error)
}

// ErrParent is in the error of a build that might succeed if it were not beneath its parent.
var ErrParent = errors.New("cannot fork the preloaded interpreter")
