//go:build linux

package repo

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
)

const (
	// layout changes whenever what an entry holds does.
	layout = "v1"

	limitVariable = "HOTCELL_REPO_CACHE"
	defaultLimit  = 20 << 30

	sizeFile   = "size" // Written last, so it also says that the entry is finished.
	changeLock = "lock"
)

// A cache is a folder of entries, each a tree or a mirror.
type cache struct {
	dir     string
	limit   int64
	changed bool
}

func openCache(dir string) (*cache, error) {
	limit := contract.Size(defaultLimit)
	if text := os.Getenv(limitVariable); text != "" {
		if err := limit.UnmarshalText([]byte(text)); err != nil {
			return nil, fmt.Errorf("%s: %w", limitVariable, err)
		}
	}
	dir, err := filepath.Abs(filepath.Join(dir, layout))
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot make the cache: %w", err)
	}
	return &cache{dir: dir, limit: int64(limit)}, nil
}

func entryName(kind, key string) string {
	return fmt.Sprintf("%s-%x", kind, sha256.Sum256([]byte(key)))
}

func treeName(from source, commit string) string { return entryName("tree", commit+from.identity()) }

func (c *cache) hasTree(from source, commit string) bool {
	_, finished := entrySize(filepath.Join(c.dir, treeName(from, commit)))
	return finished
}

// An entry is a folder of the cache. A shared flock on it keeps eviction away.
type entry struct{ dir *os.File }

func (e *entry) path(name string) string { return filepath.Join(e.dir.Name(), name) }

func (e *entry) release() error { return hostfs.Unlock(e.dir) }

func (e *entry) finished() bool {
	_, finished := entrySize(e.dir.Name())
	return finished
}

// finish records the entry's size.
func (e *entry) finish() error {
	var size int64
	err := filepath.WalkDir(e.dir.Name(), func(path string, _ fs.DirEntry, err error) error {
		var stat unix.Stat_t
		if err == nil && unix.Lstat(path, &stat) == nil {
			size += stat.Blocks * 512
		}
		return err
	})
	part := e.path(sizeFile + ".part")
	if err := errors.Join(err, os.WriteFile(part, strconv.AppendInt(nil, size, 10), 0o600)); err != nil {
		return err
	}
	return os.Rename(part, e.path(sizeFile))
}

func entrySize(dir string) (size int64, finished bool) {
	text, _ := os.ReadFile(filepath.Join(dir, sizeFile))
	size, err := strconv.ParseInt(string(text), 10, 64)
	return size, err == nil
}

// use holds an entry, which it makes empty if there is none.
func (c *cache) use(ctx context.Context, name string) (*entry, error) {
	path := filepath.Join(c.dir, name)
	for {
		if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		dir, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		if err = waitForLock(ctx, dir, unix.LOCK_SH); err == nil && stillThere(dir) {
			_ = os.Chtimes(path, time.Time{}, time.Now()) // Only the order of eviction rests on it.
			return &entry{dir}, nil
		}
		if err = errors.Join(err, dir.Close()); err != nil {
			return nil, err
		}
	}
}

// stillThere reports whether dir escaped eviction between its open and its lock.
func stillThere(dir *os.File) bool {
	held, err := dir.Stat()
	named, missing := os.Stat(dir.Name())
	return err == nil && missing == nil && os.SameFile(held, named)
}

// change runs do while nobody else changes the entry.
func (c *cache) change(ctx context.Context, e *entry, do func() error) error {
	c.changed = true
	lock, err := os.OpenFile(e.path(changeLock), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := waitForLock(ctx, lock, unix.LOCK_EX); err != nil {
		return err
	}
	return do()
}

// waitForLock polls, because nothing can interrupt a flock that blocks.
func waitForLock(ctx context.Context, file *os.File, how int) error {
	for {
		err := unix.Flock(int(file.Fd()), how|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return os.NewSyscallError("flock", err)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(10 * time.Millisecond):
		}
	}
}
