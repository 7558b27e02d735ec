//go:build linux

package cache_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/cache"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
)

const size = 64 << 10

func fill(dir string) error {
	return os.WriteFile(filepath.Join(dir, "file"), bytes.Repeat([]byte("x"), size), 0o600)
}

func get(t *testing.T, c cache.Cache, key string, fill func(string) error) *cache.Entry {
	t.Helper()
	e, err := c.Get(t.Context(), "kind", key, fill)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestOneFillsForAll(t *testing.T) {
	c := cache.Cache{Dir: t.TempDir() + "/new", MaxBytes: 1 << 30}
	var fills atomic.Int32
	var all sync.WaitGroup
	for range 16 {
		all.Go(func() {
			e, err := c.Get(t.Context(), "kind", "key", func(dir string) error {
				fills.Add(1)
				time.Sleep(20 * time.Millisecond)
				return fill(dir)
			})
			if err != nil || !hostfs.Exists(e.Dir+"/file") {
				t.Errorf("got an entry that is not filled: %v", err)
				return
			}
			e.Close()
		})
	}
	if all.Wait(); fills.Load() != 1 {
		t.Errorf("it was filled %d times", fills.Load())
	}
}

func TestWhatFailsOrIsSpoiledStartsEmpty(t *testing.T) {
	c, broken := cache.Cache{Dir: t.TempDir(), MaxBytes: 1 << 30}, errors.New("broken")
	if _, err := c.Get(t.Context(), "kind", "key", func(dir string) error { return errors.Join(fill(dir), broken) }); !errors.Is(err, broken) {
		t.Fatal(err)
	}
	fills := 0
	for range 2 {
		e := get(t, c, "key", func(dir string) error {
			if fills++; hostfs.Exists(dir + "/file") {
				t.Error("the folder is not empty")
			}
			return fill(dir)
		})
		e.Spoil()
		e.Close()
	}
	if fills != 2 {
		t.Errorf("it was filled %d times", fills)
	}
}

func TestAWaitCanBeCanceled(t *testing.T) {
	c := cache.Cache{Dir: t.TempDir()}
	get(t, c, "key", func(string) error {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		if _, err := c.Get(ctx, "kind", "key", fill); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		return nil
	}).Close()
}

func TestTheLeastRecentlyUsedGoesUnlessItIsHeld(t *testing.T) {
	c := cache.Cache{Dir: t.TempDir(), MaxBytes: 3 * size}
	held, dirs := get(t, c, "held", fill), map[string]string{}
	for _, key := range []string{"used again", "old", "used again", "new"} {
		time.Sleep(time.Millisecond)
		e := get(t, c, key, fill)
		dirs[key] = e.Dir
		e.Close()
	}
	for key, dir := range dirs {
		if hostfs.Exists(dir) == (key == "old") {
			t.Errorf("%q is there: %t", key, key == "old")
		}
	}
	if freed, err := c.Trim(-1); err != nil || freed != 2*size || !hostfs.Exists(held.Dir+"/file") {
		t.Errorf("freed %d bytes: %v", freed, err)
	}
	held.Close()
}
