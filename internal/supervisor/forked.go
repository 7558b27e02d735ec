package supervisor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest"
)

// A forked process is the one that a parent has put in a sandbox.
type forked struct {
	// id names it to the agent, and is zero once it has been taken.
	id, pid int
}

// takeForked attaches to the forked process, or returns nil if there is none.
func (b *Sandbox) takeForked() (*guest.Process, error) {
	id := b.forked.id
	if b.forked.id = 0; id == 0 {
		return nil, nil //nolint:nilnil // None is no error.
	}
	process, err := b.agent.Attach(id)
	if err == nil {
		process.Pid = b.forked.pid
	}
	return process, err
}

// howToGet is for modules that the image lacks.
func (b *Sandbox) howToGet(modules ...string) string {
	words, install := strings.Join(modules, " "), ""
	known := !slices.ContainsFunc(modules, func(name string) bool { return !slices.Contains(contract.DataModules(), name) })
	if !known {
		words = "PACKAGE"
	} else if b.contract.Image == contract.HostImage && len(b.contract.Tool) == 0 {
		install = fmt.Sprintf("on a Debian or Ubuntu host run `sudo apt install python3-%s`, or ", strings.Join(modules, " python3-"))
	}
	return fmt.Sprintf("the image %.100s has no %s: %sbuild one with the lines `FROM python:3.12-slim` and `RUN pip install %s`, "+
		"and name it with `hotcell serve --template code-interpreter-v1=IMAGE` or `hotcell mcp --image IMAGE`",
		b.contract.Image, strings.Join(modules, ", "), install, words)
}
