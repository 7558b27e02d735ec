package bundle

import (
	"encoding/json"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// Name is the argv[0] that makes a program carry out a [Job].
const Name = "hotcell-bundle"

// A Job is to apply a bundle, or to pack one.
type Job struct {
	Areas wire.Areas
	// Root is the sandbox's.
	Root string
	// From is the bundle to apply, if it is not on stdin. Then, if set, is a program to execute
	// afterwards, followed by its arguments.
	From string   `json:",omitempty"`
	Then []string `json:",omitempty"`
	// Uppers, if it is not nil, asks for a bundle on stdout. It has the upper layer of each area
	// that is an overlay. Those and Root lie beneath the folder that is stdin.
	Uppers map[string]string
}

// Argv returns the arguments that carry it out.
func (j *Job) Argv() []string {
	encoded, _ := json.Marshal(j) //nolint:errchkjson // Strings always encode.
	return []string{Name, string(encoded)}
}
