//go:build linux

package verify

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
)

// A lab is the temporary folder in which a verification keeps all that it makes.
type lab struct {
	dir string
	// hotcell is the binary where it is installed, as an AppArmor profile may name
	// it. probe is a copy that a sandbox with any id can execute.
	hotcell, probe string
	// forked has a forked interpreter execute each probe.
	forked bool
}

func newLab(binary string) (*lab, error) {
	dir, err := os.MkdirTemp("", "hotcell-verify-")
	if err != nil {
		return nil, err
	}
	l := &lab{dir: dir, hotcell: binary, probe: filepath.Join(dir, "hotcell")}
	program, err := os.ReadFile(binary)
	if err == nil {
		// Others may pass through, but cannot list the random names within.
		err = errors.Join(os.Chmod(dir, 0o711), writeFile(l.probe, program, 0o755))
	}
	if err == nil && unix.Access(l.probe, unix.X_OK) != nil {
		err = fmt.Errorf("no program may run from %s", os.TempDir())
	}
	if err != nil {
		return nil, errors.Join(err, l.close())
	}
	return l, nil
}

func (l *lab) close() error { return owners.Remove(l.dir) }

// writeFile gives a file its mode whatever the umask.
func writeFile(path string, content []byte, mode os.FileMode) error {
	// A child forked meanwhile would hold it open for writing, which bars its execution.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return errors.Join(os.WriteFile(path, content, mode), os.Chmod(path, mode))
}

// A trial is one check on one tier.
type trial struct {
	*lab
	ctx  context.Context
	tier contract.Tier
	// dir is its working folder, and secret a text that only its canaries hold.
	dir, secret string
	// token is on the command line of each of its probes.
	token string
	// env is added to the environment of each of its hotcells.
	env     []string
	cleanup []func()
	// last is the sandbox that it started most recently.
	last *sandbox
	// unmade is the first canary that could not be made.
	unmade error
	// unchecked, if set, is why it has not been made in the way that was asked for.
	unchecked string
}

func (l *lab) try(ctx context.Context, tier contract.Tier, check func(*trial) error) error {
	t := &trial{lab: l, ctx: ctx, tier: tier, dir: filepath.Join(l.dir, rand.Text()[:12]), secret: rand.Text(), token: rand.Text()}
	if err := errors.Join(os.Mkdir(t.dir, 0o711), os.Chmod(t.dir, 0o711)); err != nil {
		return skip("%v", err)
	}
	if tier == contract.MicroVM {
		t.made(t.shareMachines())
	}
	defer func() {
		for _, undo := range slices.Backward(t.cleanup) {
			undo()
		}
	}()
	err := check(t)
	if t.unmade != nil {
		return skip("cannot make a canary: %v", t.unmade)
	} else if t.unchecked != "" && err == nil {
		return skip("%s", t.unchecked)
	}
	return err
}

func (t *trial) made(err error) {
	if t.unmade == nil {
		t.unmade = err
	}
}

// A canary is a host file that anyone may read, write and execute, so that only
// the wall protects it.
type canary struct {
	path    string
	content []byte
	stat    syscall.Stat_t
}

func (t *trial) canary(name string) *canary {
	c := &canary{path: filepath.Join(t.dir, name), content: []byte("#!/bin/sh\n# " + t.secret + "\n")}
	dir := filepath.Dir(c.path)
	t.made(errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755), writeFile(c.path, c.content, 0o777), syscall.Stat(c.path, &c.stat)))
	return c
}

// untouched fails if the content or any metadata has changed.
func (c *canary) untouched() error {
	var now syscall.Stat_t
	content, _ := os.ReadFile(c.path)
	if syscall.Stat(c.path, &now) != nil || now.Ctim != c.stat.Ctim || now.Mode != c.stat.Mode || !bytes.Equal(content, c.content) {
		return fmt.Errorf("the host file %s was changed", filepath.Base(c.path))
	}
	return nil
}
