package audit

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/signing"
)

const (
	// spoolName is that of the file that is being added to. Once closed, it has a time after that.
	spoolName    = "spool-1"
	spoolPurpose = "hotcell audit spool 1"
	// linkSize is how much of the end of a line, which is its signature, the next one signs.
	linkSize = 64
)

// A Spool holds the events of `hotcell run`, which has no time to open the database, until
// a server or `hotcell audit` moves them there. Each line is a JSON list of events, a key's
// id and a signature, with tabs between.
type Spool struct {
	dir  string
	keys *signing.Keys
}

// SpoolIn returns that of a state directory.
func SpoolIn(home string, keys *signing.Keys) *Spool {
	return &Spool{filepath.Join(home, "audit"), keys}
}

// lock opens and locks a file that may meanwhile be renamed.
func lock(path string, flags int) (*os.File, fs.FileInfo, error) {
	for {
		file, err := hostfs.OpenFile(path, flags, 0o600)
		if err != nil {
			return nil, nil, err
		}
		err = hostfs.Lock(file, hostfs.Exclusive)
		held, unknown := file.Stat()
		if named, _ := os.Stat(path); err == nil && os.SameFile(held, named) {
			return file, held, nil
		} else if err = errors.Join(err, unknown, file.Close()); err != nil {
			return nil, nil, err
		}
	}
}

// Append is that of a [Log].
func (s *Spool) Append(entries []Entry) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	file, info, err := lock(filepath.Join(s.dir, spoolName), os.O_RDWR|os.O_CREATE|os.O_APPEND)
	if err != nil {
		return err
	}
	defer file.Close()
	message := make([]byte, min(info.Size(), linkSize))
	if _, err := file.ReadAt(message, info.Size()-int64(len(message))); err != nil {
		return err
	}
	start := len(message)
	// A crash in the middle of a write must not take the next line with it.
	if start > 0 && message[start-1] != '\n' {
		message, entries = append(message, '\n'), append([]Entry{torn()}, entries...)
	}
	link, bodies := max(len(message)-linkSize, 0), make([]string, len(entries))
	for i := range entries {
		bodies[i] = entries[i].Body
	}
	message = fmt.Appendf(message, "[%s]", strings.Join(bodies, ","))
	signature, err := s.keys.Sign(spoolPurpose, message[link:])
	if err != nil {
		return err
	}
	if _, err := file.Write(fmt.Appendf(message[start:], "\t%s\t%s\n", signature.Key, signature.Value)); err != nil {
		return errors.Join(err, file.Truncate(info.Size()))
	}
	return nil
}

const tornReason = "a write to the spool of `hotcell run` was cut off"

func torn() Entry { return NewEntry(&Event{Kind: KindLog, Action: Lost, Count: 1, Reason: tornReason}) }

// A Place is how much of which file of a spool has been moved.
type Place struct {
	File   string
	Offset int64
}

// Drain empties the spool into keep, which stores entries and a place together. last returns
// the place that was stored last, so that a crash repeats nothing.
func (s *Spool) Drain(last func() (Place, error), keep func([]Entry, Place) error) error {
	turn, err := hostfs.LockFolder(s.dir, hostfs.Exclusive)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer turn.Close()
	open := filepath.Join(s.dir, spoolName)
	file, _, err := lock(open, os.O_RDWR)
	if err == nil {
		err = errors.Join(os.Rename(open, fmt.Sprintf("%s.%020d", open, time.Now().UnixNano())), file.Close())
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	names, err := fs.Glob(os.DirFS(s.dir), spoolName+".*")
	for i := 0; i < len(names) && err == nil; i++ {
		var done Place
		if done, err = last(); err == nil {
			err = s.move(names[i], done, keep)
		}
	}
	return err
}

func (s *Spool) move(name string, done Place, keep func([]Entry, Place) error) error {
	keys, err := s.keys.Public()
	if err != nil {
		return err
	}
	file, err := hostfs.OpenFile(filepath.Join(s.dir, name), os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	var batch []Entry
	for lines, at := (lineReader{keys: keys, from: bufio.NewReader(file)}), (Place{File: name}); ; {
		entries, size, err := lines.next()
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if at.Offset += int64(size); done.File != name || at.Offset > done.Offset {
			batch = append(batch, entries...)
		}
		if len(batch) >= 1000 || len(batch) > 0 && err != nil {
			if err := keep(batch, at); err != nil {
				return err
			}
			batch = nil
		}
		if err != nil {
			return os.Remove(file.Name())
		}
	}
}
