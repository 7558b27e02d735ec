//go:build linux

package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/bench/workload"
	images "github.com/hotcell-sandbox/hotcell/internal/image/store"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/tier/microvm/kernel"
)

// A lab is the temporary folder in which a benchmark keeps all that it makes.
type lab struct {
	ctx context.Context
	dir string
	// hotcell is the binary where it is installed, as an AppArmor profile may name it. program is a
	// copy that a sandbox with any id can execute.
	hotcell, program string
	// inMemory is where the native workload has its files, since a sandbox's scratch is a tmpfs too.
	// It is empty if the host has no such place.
	inMemory string
	// callers is the state directory of the caller, which lends a guest kernel and images.
	callers string
}

func newLab(ctx context.Context, binary string) (*lab, error) {
	dir, err := os.MkdirTemp("", "hotcell-bench-")
	if err != nil {
		return nil, err
	}
	// Commands are given its path from other working directories.
	dir, unplaced := filepath.Abs(dir)
	l := &lab{ctx: ctx, dir: dir, hotcell: binary, program: filepath.Join(dir, "hotcell")}
	l.inMemory, _ = os.MkdirTemp("/dev/shm", "hotcell-bench-")
	l.callers, _ = state.Locate() // without one, it has nothing to lend
	program, err := os.ReadFile(binary)
	err = errors.Join(err, unplaced, os.Chmod(dir, 0o711), os.WriteFile(l.program, program, 0o755), os.Chmod(l.program, 0o755),
		os.Mkdir(l.path("images"), 0o700), kernel.Borrow(state.MicroVMIn(l.callers), state.MicroVMIn(dir)))
	for name, module := range workload.Modules() {
		err = errors.Join(err, os.WriteFile(l.path(name), module, 0o600))
	}
	if err == nil && unix.Access(l.program, unix.X_OK) != nil {
		err = fmt.Errorf("no program may run from %s", os.TempDir())
	}
	if err != nil {
		return nil, errors.Join(err, l.close())
	}
	return l, nil
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

// close first sweeps up after any hotcell that has died, since no other will come to its state directory.
func (l *lab) close() error {
	unremoved := os.RemoveAll(l.inMemory)
	entries, _ := os.ReadDir(l.dir) // its removal reports that
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), homePrefix) {
			continue
		}
		home := l.path(entry.Name())
		dir, err := state.OpenAt(home)
		if err == nil {
			err = dir.Sweep()
		}
		if err != nil {
			return fmt.Errorf("%w: `HOTCELL_HOME=%s hotcell run true` tries again, and then %s can go", err, home, l.dir)
		}
	}
	return errors.Join(unremoved, owners.Remove(l.dir))
}

const homePrefix = "state-"

// newHome makes a state directory for sandboxes of an image. All share their images and microVMs.
func (l *lab) newHome(image string) (string, error) {
	home, err := os.MkdirTemp(l.dir, homePrefix)
	if err != nil {
		return "", err
	}
	return home, errors.Join(os.Symlink(l.cacheOf(image), filepath.Join(home, "images")), os.Symlink(state.MicroVMIn(l.dir), state.MicroVMIn(home)))
}

// cacheOf returns the caller's own cache for an image that it has by that name, which may be found
// nowhere else. Any other image is fetched into the lab, and goes with it.
func (l *lab) cacheOf(image string) string {
	theirs := filepath.Join(l.callers, "images")
	named := func(kept images.Entry) bool {
		return image != "" && (kept.Name == image || kept.Name == image+":latest")
	}
	if cache, err := images.Open(theirs, images.Options{}); err == nil {
		if listing, err := cache.List(l.ctx); err == nil && slices.ContainsFunc(listing.Images, named) {
			return theirs
		}
	}
	return l.path("images")
}

// environment is that of a hotcell with a state directory, less all that would have it write to
// the caller's own database, bucket or traces.
func environment(home string) []string {
	return append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name == "HOTCELL_DATABASE" || name == "HOTCELL_BUCKET" || strings.HasPrefix(name, "OTEL_")
	}), "HOTCELL_HOME="+home)
}

// command returns one that is interrupted when ctx ends, or when this process dies. It is out of the
// terminal's reach, since a second signal would cut its cleaning up short.
func command(ctx context.Context, env []string, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env, cmd.SysProcAttr = env, &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGINT}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGINT) }, time.Minute
	return cmd
}

// A transcript takes a command's stderr. It is a file, since a pipe would add to the command's time.
type transcript struct{ *os.File }

func newTranscript() (transcript, error) {
	fd, err := unix.MemfdCreate("stderr", unix.MFD_CLOEXEC)
	return transcript{os.NewFile(uintptr(fd), "stderr")}, err
}

func (t transcript) size() int64 {
	info, err := t.Stat()
	if err != nil {
		return 0
	}
	return info.Size()
}

// since returns the last of what was said after an offset, as one line.
func (t transcript) since(offset int64) string {
	const most = 1000
	said, _ := io.ReadAll(io.NewSectionReader(t, max(t.size()-most, offset), most)) // what could be read will do
	return strings.ReplaceAll(strings.TrimSpace(strings.ReplaceAll("\n"+string(said), "\nhotcell: ", "\n")), "\n", "; ")
}

// explain adds what a command said to how it ended.
func (t transcript) explain(err error) error {
	if said := t.since(0); err != nil && said != "" {
		return fmt.Errorf("%s (%w)", said, err)
	}
	return err
}
