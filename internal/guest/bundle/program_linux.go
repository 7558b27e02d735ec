package bundle

import (
	"encoding/json"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// Like the agent, it does not wait for the rest of the program to be initialized.
func init() {
	if len(os.Args) != 2 || os.Args[0] != Name {
		return
	}
	var job Job
	err := json.Unmarshal([]byte(os.Args[1]), &job)
	if err == nil && job.Uppers != nil {
		err = job.pack()
	} else if err == nil {
		err = job.apply()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (j *Job) pack() error {
	const top = 0
	return Pack(os.Stdout, &j.Areas, func(area wire.Area) (*os.File, error) {
		if area.Overlay {
			return OpenFolder(top, j.Uppers[area.Name])
		}
		return OpenFolder(top, j.Root+area.Path)
	})
}

func (j *Job) apply() (err error) {
	in := os.Stdin
	if j.From != "" {
		if in, err = os.Open(j.From); err != nil {
			return err
		}
	}
	root, err := unix.Open(j.Root, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	mask := unix.Umask(0)
	if err := Apply(root, in, &j.Areas); err != nil || j.Then == nil {
		return err
	}
	unix.Umask(mask)
	return unix.Exec(j.Then[0], j.Then[1:], nil)
}
