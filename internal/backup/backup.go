//go:build linux

// Package backup copies what a state directory keeps into one archive, while it is in use,
// and makes a state directory of such an archive.
package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/signing"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// An archive is a tar in gzip. Its first entry says what it is.
const (
	version   = 1
	labelFile = "hotcell-backup.json"
)

type label struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
}

// kept lists, as globs, what follows the database. Whatever that refers to was written before it was
// copied, and so is here too. The keys come last, since they must cover every signature.
// What can be made again, such as unpacked layers, is left out, and so are live sandboxes.
func kept() []string {
	return []string{
		"receipts", "artifacts", "evidence", "images/names", "images/images", "images/blobs",
		"builds/*/images/names", "builds/*/images/images", "builds/*/images/blobs", state.HashMarker,
		store.SecretsKey, signing.Folder + "/" + signing.Current, signing.Folder,
	}
}

// A Summary counts what an archive holds.
type Summary struct {
	Time  time.Time `json:"time"`
	Files int       `json:"files"`
	Bytes int64     `json:"bytes"`
}

type writer struct {
	*tar.Writer
	Summary
	ctx  context.Context
	home string
}

// Write writes an archive of a state directory, as it was when this began or a little later.
func Write(ctx context.Context, dir *state.Dir, records *store.Store, to io.Writer) (Summary, error) {
	temp, remove, err := dir.Temp()
	if err != nil {
		return Summary{}, err
	}
	defer remove()
	packed, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // the level is valid
	w := &writer{tar.NewWriter(packed), Summary{Time: time.Now().UTC()}, ctx, temp}
	if err := records.Drain(ctx, dir.Spool); err != nil {
		return w.Summary, err
	} else if err := records.Snapshot(ctx, filepath.Join(temp, store.Database)); err != nil {
		return w.Summary, err
	}
	text, _ := json.Marshal(label{version, w.Time}) // it always encodes
	if err = w.put(labelFile, int64(len(text)), w.Time, bytes.NewReader(text)); err == nil {
		err = errors.Join(w.add(store.Database), os.Remove(filepath.Join(temp, store.Database)))
	}
	w.home = dir.Home()
	for _, pattern := range kept() {
		names, _ := fs.Glob(os.DirFS(w.home), pattern) // the patterns are sound
		for i := 0; i < len(names) && err == nil; i++ {
			err = w.add(names[i])
		}
	}
	if err != nil {
		return w.Summary, err // without its end, which would make it look whole
	}
	return w.Summary, errors.Join(w.Close(), packed.Close())
}

// add adds a file or a folder, unless it has gone.
func (w *writer) add(name string) error {
	file, err := os.Open(filepath.Join(w.home, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err = errors.Join(err, context.Cause(w.ctx)); err != nil {
		return err
	} else if !info.IsDir() {
		// Each is replaced whole and never changed, so this one holds still.
		w.Files, w.Bytes = w.Files+1, w.Bytes+info.Size()
		return w.put(name, info.Size(), info.ModTime(), file)
	}
	names, err := file.Readdirnames(0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// Backward, so that a run's manifest is copied before its content, which was written first.
	slices.Sort(names)
	for _, entry := range slices.Backward(names) {
		if ext := path.Ext(entry); err == nil && ext != ".tmp" && ext != ".part" && entry[0] != '.' && entry != signing.Current {
			err = w.add(path.Join(name, entry))
		}
	}
	return err
}

func (w *writer) put(name string, size int64, modified time.Time, content io.Reader) error {
	err := w.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: modified})
	if err == nil {
		_, err = io.CopyN(w.Writer, content, size)
	}
	if err != nil {
		return fmt.Errorf("cannot copy %s: %w", name, err)
	}
	return nil
}
