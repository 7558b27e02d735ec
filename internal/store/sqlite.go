//go:build linux

package store

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// What is in this file is for SQLite alone.

// mostPages is the size of the write-ahead log past which writers wait for it to be emptied.
const mostPages = 16_000

// Sync makes all that has been written outlast the host. No writer waits for the disk, as
// one would if SQLite did this by itself.
func (s *Store) Sync(ctx context.Context) error {
	var busy, pages, moved int
	err := s.upkeep.QueryRowContext(ctx, `PRAGMA wal_checkpoint(PASSIVE)`).Scan(&busy, &pages, &moved)
	// The log begins anew only if nothing is added while it is moved. A reader may also be in the way.
	if err == nil && pages > mostPages && moved == pages {
		s.writing.Lock()
		defer s.writing.Unlock()
		_, err = s.upkeep.ExecContext(ctx, `PRAGMA wal_checkpoint(PASSIVE)`)
	}
	return err
}

// Scrub empties the write-ahead log, which holds earlier states of what has been deleted.
func (s *Store) Scrub(ctx context.Context) error {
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
	err := makePrivate(path)
	if err == nil {
		_, err = s.upkeep.ExecContext(ctx, `VACUUM INTO $1`, path)
	}
	if err != nil {
		return fmt.Errorf("cannot copy the database: %w", err)
	}
	return nil
}
