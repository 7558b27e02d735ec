package state

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/durable"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
)

// How long a server waits for its claim.
const (
	// rivalPatience is for a taker that has been killed, and is not yet gone.
	rivalPatience = time.Second
	// orphanPatience is for a dead taker's children, on a busy host.
	orphanPatience = 30 * time.Second
	// closingTime is for their other descriptors, which they close in no promised order.
	closingTime = 250 * time.Millisecond
)

// Serve claims the directory for a server, until the result is closed or its process ends.
//
// A child has a copy of each of its parent's descriptors until it executes. So a server that
// is killed while it starts a sandbox leaves this lock, its runs' locks and its port held for
// a moment. Serve waits that out, for as long as goOn agrees.
func (d *Dir) Serve(goOn func() bool) (io.Closer, error) {
	lock, err := os.OpenFile(filepath.Join(d.home, "server.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, unusable(err)
	}
	var settle time.Duration
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		switch err = hostfs.Lock(lock, hostfs.Exclusive|hostfs.NoWait); {
		case err == nil:
			// On a full disk this fails, and a rival is refused later than it might be.
			_, _ = lock.WriteAt(fmt.Appendf(nil, "%10d\n", os.Getpid()), 0)
			time.Sleep(settle)
			return lock, nil
		case !errors.Is(err, hostfs.ErrLocked):
			err = unusable(err)
		case time.Since(began) > rivalPatience && takerLives(lock):
			err = fmt.Errorf("another server is using %s: stop it, or set HOTCELL_HOME to another folder", d.home)
		case time.Since(began) > orphanPatience || !goOn():
			err = fmt.Errorf("%s is still held, by a server in another container or by a dead one's child: stop that, or set HOTCELL_HOME to another folder", lock.Name())
		default:
			settle = closingTime
			continue
		}
		return nil, errors.Join(err, lock.Close())
	}
}

// ID returns a name that no other state directory has, which it makes at the first call. It is for the holder of [Dir.Serve].
func (d *Dir) ID() (string, error) {
	path := filepath.Join(d.home, "disk-id")
	id, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		id = []byte(rand.Text())
		err = durable.Create(path, id)
	}
	// A copy of the directory has the file too, but another inode.
	info, unseen := os.Stat(path)
	if err = errors.Join(err, unseen); err != nil {
		return "", unusable(err)
	}
	return fmt.Sprintf("%.64x %d", id, hostfs.Identify(info).Inode), nil
}

// takerLives reports whether there is a process with the id that the lock's taker wrote. An
// id can be reused, or be of another namespace, so this decides only how long to wait.
func takerLives(lock *os.File) bool {
	var pid int
	if _, err := fmt.Fscan(io.NewSectionReader(lock, 0, 11), &pid); err != nil || pid <= 0 || pid == os.Getpid() {
		return false
	}
	taker, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer taker.Release() //nolint:errcheck // It only closes a handle.
	return !errors.Is(taker.Signal(syscall.Signal(0)), os.ErrProcessDone)
}
