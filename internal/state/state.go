//go:build linux

// Package state keeps what outlasts a run: its receipt and, while it lives, a
// record of what it owns, so that a later run can clean up after a crash.
package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// A Dir is the state directory.
type Dir struct{ home, runs, receipts string }

// Home returns the directory's path.
func (d *Dir) Home() string { return d.home }

// Images returns the folder of the image cache. Like the next three, it is made by
// whoever first needs it.
func (d *Dir) Images() string { return filepath.Join(d.home, "images") }

// Repos returns the folder of the repository cache.
func (d *Dir) Repos() string { return filepath.Join(d.home, "repos") }

// Artifacts returns the folder of the artifact store.
func (d *Dir) Artifacts() string { return filepath.Join(d.home, "artifacts") }

// Scratch returns the folder for what a live sandbox keeps on disk.
func (d *Dir) Scratch() string { return filepath.Join(d.home, "scratch") }

// Open makes, if need be, the state directory: $HOTCELL_HOME, or hotcell under
// the XDG state directory.
func Open() (*Dir, error) {
	home, err := locate()
	if err != nil {
		return nil, unusable(err)
	}
	return OpenAt(home)
}

// OpenAt is Open for the folder home.
func OpenAt(home string) (*Dir, error) {
	d := &Dir{home: home, runs: filepath.Join(home, "runs"), receipts: filepath.Join(home, "receipts")}
	for _, dir := range []string{d.runs, d.receipts} {
		if err := makePrivate(dir); err != nil {
			return nil, unusable(err)
		}
	}
	return d, nil
}

func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil || int(stat.Uid) != os.Geteuid() || stat.Mode&0o002 != 0 {
		return fmt.Errorf("%s belongs to another user, or anyone may write it", dir)
	}
	return nil
}

func unusable(err error) error {
	return fmt.Errorf("cannot use the state directory: %w: set HOTCELL_HOME to a folder of your own", err)
}

func locate() (string, error) {
	if home := os.Getenv("HOTCELL_HOME"); home != "" {
		return filepath.Abs(home)
	}
	// The XDG specification says to ignore a relative path.
	if xdg := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(xdg) {
		return filepath.Join(xdg, "hotcell"), nil
	}
	// This is $HOME, or for a service that has none, the account's.
	home, err := os.UserHomeDir()
	if err != nil {
		account, unknown := user.Current()
		if unknown != nil {
			return "", err
		}
		home = account.HomeDir
	}
	return filepath.Join(home, ".local", "state", "hotcell"), nil
}

// keep stores a receipt, whole or not at all.
func (d *Dir) keep(r *receipt.Receipt) error {
	path := d.receiptPath(r.ID)
	file, err := os.OpenFile(path+".part", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(r.Encode(file), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), path)
}

// Receipt returns one that has been kept.
func (d *Dir) Receipt(id string) (*receipt.Receipt, error) {
	data, err := os.ReadFile(d.receiptPath(id))
	if err != nil {
		return nil, err
	}
	r := new(receipt.Receipt)
	return r, json.Unmarshal(data, r)
}

// Serve claims the directory for a server, until the result is closed or its process ends.
func (d *Dir) Serve() (io.Closer, error) {
	lock, err := os.OpenFile(filepath.Join(d.home, "server.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, unusable(err)
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("another server is using %s: stop it, or set HOTCELL_HOME to another folder", d.home), lock.Close())
	}
	return lock, nil
}

func (d *Dir) receiptPath(id string) string { return filepath.Join(d.receipts, id+".json") }
