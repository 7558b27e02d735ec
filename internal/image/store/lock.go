//go:build linux

package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// catalogue is the lock under which records are added or anything is removed. It
// is never held over a download or an unpacking.
const catalogue = "catalogue"

// lock waits for the lock of this name. Each is one byte of one empty file, so
// none leaves anything behind.
func (s *Store) lock(ctx context.Context, key string) (unlock func(), err error) {
	file, err := os.OpenFile(s.path("locks"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256([]byte(key))
	set := func(kind int16) error {
		return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: int64(binary.BigEndian.Uint64(sum[:]) >> 2), Len: 1})
	}
	// A wait in the kernel could not be canceled.
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if err = set(unix.F_WRLCK); !errors.Is(err, unix.EAGAIN) {
			break
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, errors.Join(context.Cause(ctx), file.Close())
		}
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() {
		_ = set(unix.F_UNLCK) // closing does it too, but see release
		_ = file.Close()
	}, nil
}

// hold opens and flocks a file or folder. It fails with [fs.ErrNotExist] if that
// was removed by whoever held it before.
func hold(path string, how int) (*os.File, error) {
	file, err := open(path)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err = unix.Flock(int(file.Fd()), how); err == nil {
		err = unix.Fstat(int(file.Fd()), &stat)
	}
	if err == nil && stat.Nlink == 0 {
		err = fs.ErrNotExist
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// seize holds what nobody else does, or fails with EWOULDBLOCK.
func seize(path string) (*os.File, error) { return hold(path, unix.LOCK_EX|unix.LOCK_NB) }
