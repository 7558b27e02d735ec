package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/hotcell-sandbox/hotcell/internal/durable"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
)

// What is in this file is for SQLite alone. PostgreSQL and its operator do the same by themselves.

// mostPages is the size of the write-ahead log past which writers wait for it to be emptied.
const mostPages = 16_000

// spareDisk is what a snapshot leaves free.
const spareDisk = 64 << 20

// connectFirst waits for another process that is making the database too. The switch to a
// write-ahead log turns a read into a write, and there SQLite fails at once where it would wait.
func (s *Store) connectFirst(ctx context.Context) error {
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		if err := s.durable.PingContext(ctx); !errors.Is(err, sqlite3.BUSY) || time.Since(began) > 10*time.Second {
			return err
		}
	}
}

// Sync makes all that has been written outlast the host. No writer waits for the disk, as
// one would if SQLite did this by itself. It is not for concurrent use.
func (s *Store) Sync(ctx context.Context) error {
	if s.shared {
		return nil
	}
	reached := s.reached.Load()
	head, err := s.Head(ctx)
	if err != nil {
		return err
	}
	var busy, pages, moved int
	err = s.upkeep.QueryRowContext(ctx, `PRAGMA wal_checkpoint(PASSIVE)`).Scan(&busy, &pages, &moved)
	// SQLite syncs its log only if it has pages to move, and a reader can keep it from having any.
	if err == nil && (busy != 0 || moved < pages) {
		err = durable.Sync(s.path + "-wal")
	}
	// That log begins anew only once nothing has been added while it was moved.
	if err == nil && pages > mostPages {
		s.writing.Lock()
		_, err = s.upkeep.ExecContext(ctx, `PRAGMA wal_checkpoint(RESTART)`)
		s.writing.Unlock()
	}
	if err != nil || head.Seq < reached || head.Seq == s.noted {
		return err
	}
	s.reached.CompareAndSwap(reached, head.Seq)
	s.noted = head.Seq
	// If this is lost, less is known, and no more.
	return os.WriteFile(s.path+reachedSuffix, fmt.Appendln(nil, head.Seq), 0o600)
}

// reachedSuffix is that of a file beside the database, with a length that the audit log has
// had. It shows a database that has been emptied, or put back to an earlier state.
const reachedSuffix = "-reached"

func (s *Store) readReached() {
	text, _ := os.ReadFile(s.path + reachedSuffix) // see above
	s.noted, _ = strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	s.reached.Store(s.noted)
}

// Scrub empties the write-ahead log, which holds earlier states of what has been deleted.
func (s *Store) Scrub(ctx context.Context) error {
	if s.shared {
		return nil
	}
	for range 50 {
		var busy, pages, moved int
		s.writing.Lock()
		err := s.upkeep.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &pages, &moved)
		s.writing.Unlock()
		if err != nil || busy == 0 {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
	return errors.New("a long read, such as a backup, keeps the database's write-ahead log from being emptied")
}

// Snapshot writes the database, as it is at one moment, to a new file. Writers go on meanwhile.
func (s *Store) Snapshot(ctx context.Context, path string) error {
	if s.shared {
		return errors.New("the database is PostgreSQL: copy it with pg_dump")
	}
	disk, unknown := hostfs.DiskOf(filepath.Dir(path))
	info, err := os.Stat(s.path)
	if err == nil && unknown == nil && disk.Free < info.Size()+spareDisk {
		err = fmt.Errorf("that takes %d MiB in %s, which would leave the log no room: free some", info.Size()>>20+1, filepath.Dir(path))
	} else if err == nil {
		err = makePrivate(path)
	}
	if err == nil {
		_, err = s.upkeep.ExecContext(ctx, `VACUUM INTO $1`, path)
	}
	if err != nil {
		return fmt.Errorf("cannot copy the database: %w", err)
	}
	return nil
}
