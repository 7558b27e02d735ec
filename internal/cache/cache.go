//go:build linux

// Package cache keeps folders that are costly to make, and can always be made again. Any number
// of processes may use it at once, and any of them may be killed at any point.
package cache

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
)

// version is part of every key, so that another release's folders are never read, and age out.
const version = 1

// marker is made last in a folder and removed first. Its time is that of the last use.
const marker = "complete"

// A Cache is the one in a folder.
type Cache struct {
	Dir string
	// MaxBytes is the size above which the least recently used are removed.
	MaxBytes int64
}

// An Entry stays in the cache until it is closed, or its process ends.
type Entry struct {
	Dir  string
	lock *os.File
}

// Get returns the entry for a kind and a key, which is anything that JSON can tell apart. If there
// is none, one caller fills an empty folder while the others wait, until their ctx ends.
func (c Cache) Get(ctx context.Context, kind string, key any, fill func(dir string) error) (*Entry, error) {
	text, err := json.Marshal([]any{version, key})
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(c.Dir, fmt.Sprintf("%s-%x", kind, sha256.Sum256(text)))
	for filled := false; ; {
		e, err := hold(dir, hostfs.Shared)
		if err == nil && hostfs.Exists(filepath.Join(dir, marker)) {
			now := time.Now()
			_ = os.Chtimes(filepath.Join(dir, marker), now, now) // at worst it is removed sooner
			if filled {
				_, _ = c.Trim(c.MaxBytes) // the entry is good all the same
			}
			return e, nil
		} else if err == nil {
			e.Close()
			if err = fillOnce(dir, fill); err == nil {
				filled = true
				continue
			}
		}
		if !errors.Is(err, hostfs.ErrLocked) {
			return nil, err
		}
		// A wait in the kernel could not be canceled.
		select {
		case <-time.After(time.Millisecond + rand.N(20*time.Millisecond)): //nolint:gosec // It only parts the waiters.
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func fillOnce(dir string, fill func(dir string) error) error {
	e, err := hold(dir, hostfs.Exclusive)
	if err != nil {
		return err
	}
	defer e.Close()
	if hostfs.Exists(filepath.Join(dir, marker)) {
		return nil
	}
	left, err := os.ReadDir(dir) // by one that was killed
	for _, file := range left {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, file.Name())))
	}
	if err == nil {
		err = fill(dir)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	return os.WriteFile(filepath.Join(dir, marker), nil, 0o600)
}

// hold locks a folder, which it makes if need be. One that is being removed counts as locked.
func hold(dir string, mode hostfs.Mode) (*Entry, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	lock, err := os.Open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, hostfs.ErrLocked
	} else if err != nil {
		return nil, err
	}
	e := &Entry{dir, lock}
	if err = hostfs.Lock(lock, mode|hostfs.NoWait); err == nil {
		if info, unknown := lock.Stat(); unknown == nil && !hostfs.Removed(lock, info) {
			return e, nil
		}
		err = hostfs.ErrLocked
	}
	e.Close()
	return nil, err
}

// Close lets the entry be removed. What is mounted or open from it lasts all the same.
func (e *Entry) Close() { _ = hostfs.Unlock(e.lock) }

// Spoil has the entry made again by the next that wants it.
func (e *Entry) Spoil() { _ = os.Remove(filepath.Join(e.Dir, marker)) }
