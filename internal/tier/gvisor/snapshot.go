//go:build linux

package gvisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

func restoresMemory(plan *tier.Plan) bool { return plan.Restore != nil && plan.Restore.Memory }

// Runtime implements [tier.Saving]. Beside runsc, it has what the kernel and the agent were set up with.
func (w *wall) Runtime() string {
	p := w.plan
	var mounts []string
	for _, in := range p.Inputs {
		mounts = append(mounts, in.Path)
	}
	for _, v := range p.Volumes {
		mounts = append(mounts, v.Name+":"+v.Path)
	}
	account := &p.Image.Account
	return fmt.Sprintf("runsc %s, user %d:%d, one id %t, mounts %q, pinned ports %v", w.runsc.version, account.UID, account.GID, w.OneID(), mounts, p.Loopback)
}

// Stop implements [tier.Saving].
func (w *wall) Stop(ctx context.Context) (goOn func() error, err error) {
	conn, err := w.Dial(stateFolder + "/runsc-" + w.plan.ID + ".sock")
	if err != nil {
		return nil, err
	}
	w.control = &control{conn}
	// To be saved takes memory, for which no process is to blame.
	w.memory.settled.Store(true)
	goOn = func() error {
		defer w.memory.settled.Store(false)
		defer w.control.close()
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		return w.control.call(ctx, "Resume", nil)
	}
	if err := w.control.call(ctx, "Pause", nil); err != nil {
		w.memory.settled.Store(false)
		w.control.close()
		return nil, err
	}
	return goOn, nil
}

// Save implements [tier.Saving]. The files have the names that `runsc restore` looks for.
func (w *wall) Save(ctx context.Context, dir string) error {
	if err := w.checkUnlinked(); err != nil {
		return err
	}
	var files []*os.File
	for _, name := range []string{"checkpoint.img", "pages_meta.img", "pages.img"} {
		file, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		defer file.Close()
		files = append(files, file)
	}
	err := w.control.call(ctx, "Checkpoint", map[string]any{"metadata": map[string]string{"compression": "none"}, "have_pages_file": true, "Resume": true}, files...)
	if err != nil && w.runsc.version != Release {
		return errors.Join(err, fmt.Errorf("%s is not the release that hotcell is tested with: %s", w.runsc.path, install))
	}
	return err
}

// Wake implements [tier.Saving]. gVisor takes its time and its entropy from the host.
func (*wall) Wake() []byte { return nil }
