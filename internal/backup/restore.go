//go:build linux

package backup

import (
	"archive/tar"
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
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/signing"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// staging is where an archive is unpacked, within the folder that may be a mount of its own.
const staging = ".restoring"

// Restore makes a state directory where there is none, or an empty one. After an error it
// is as it was. The report is that of the restored log.
func Restore(ctx context.Context, from io.Reader, home string) (s Summary, report audit.Report, err error) {
	temp := filepath.Join(home, staging)
	if err := errors.Join(os.RemoveAll(temp), checkEmpty(home)); err != nil {
		return s, report, err
	} else if err := os.MkdirAll(temp, 0o700); err != nil {
		return s, report, err
	}
	defer os.RemoveAll(temp)
	if s, err = unpack(ctx, from, temp); err != nil {
		return s, report, fmt.Errorf("cannot restore the archive: %w", err)
	} else if report, err = check(ctx, temp); err != nil {
		return s, report, fmt.Errorf("the archive's database is unusable: %w", err)
	}
	// A snapshot that went while it was being copied may have lost its manifest, and would never expire.
	snapshots, _ := fs.Glob(os.DirFS(temp), "artifacts/v1/tenants/*/snapshots/*") // the pattern is sound
	for _, dir := range snapshots {
		if !hostfs.Exists(filepath.Join(temp, dir, "manifest.json")) {
			_ = os.RemoveAll(filepath.Join(temp, dir)) // at worst it is listed as damaged
		}
	}
	entries, err := os.ReadDir(temp)
	for i := 0; i < len(entries) && err == nil; i++ {
		// Unlike package os, this replaces an empty folder.
		err = unix.Rename(filepath.Join(temp, entries[i].Name()), filepath.Join(home, entries[i].Name()))
	}
	if dir, unopened := os.Open(home); err == nil && unopened == nil {
		err = errors.Join(unix.Syncfs(int(dir.Fd())), dir.Close())
	}
	return s, report, err
}

// checkEmpty lets empty folders pass, such as those that any command makes.
func checkEmpty(home string) error {
	entries, err := os.ReadDir(home)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if inside, _ := os.ReadDir(filepath.Join(home, entry.Name())); !entry.IsDir() || len(inside) > 0 {
			return fmt.Errorf("%s has %s, and a restore replaces nothing: move the folder away, or set HOTCELL_HOME to another", home, entry.Name())
		}
	}
	return err
}

var errForeign = errors.New("it is not one that `hotcell backup` wrote")

func unpack(ctx context.Context, from io.Reader, dir string) (s Summary, _ error) {
	packed, err := gzip.NewReader(from)
	if err != nil {
		return s, fmt.Errorf("%w: %w", errForeign, err)
	}
	archive := tar.NewReader(packed)
	var l label
	if header, err := archive.Next(); err != nil || header.Name != labelFile || json.NewDecoder(io.LimitReader(archive, 64<<10)).Decode(&l) != nil {
		return s, errForeign
	} else if l.Version != version {
		return s, fmt.Errorf("it has format %d, and this hotcell reads %d: upgrade hotcell", l.Version, version)
	}
	for s.Time = l.Time; ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// Only its end has the checksum.
			_, err = io.CopyN(io.Discard, packed, 1<<20)
			if errors.Is(err, io.EOF) {
				return s, nil
			}
		} else if err == nil {
			s.Files, s.Bytes, err = s.Files+1, s.Bytes+header.Size, extract(dir, header, archive)
			if err = errors.Join(err, context.Cause(ctx)); err == nil {
				continue
			}
		}
		if _, local := errors.AsType[*fs.PathError](err); local || errors.Is(err, errForeign) || ctx.Err() != nil {
			return s, err
		}
		return s, fmt.Errorf("it is damaged or cut short (%v): use another copy", err) //nolint:errorlint // It may be nil.
	}
}

// extract makes only regular files, so no later name can lead out of the folder.
func extract(dir string, header *tar.Header, content io.Reader) error {
	known := slices.ContainsFunc(append(kept(), store.Database), func(pattern string) bool {
		parts := strings.Split(header.Name, "/")
		matches, _ := path.Match(pattern, strings.Join(parts[:min(len(parts), strings.Count(pattern, "/")+1)], "/")) // the patterns are sound
		return matches
	})
	if header.Typeflag != tar.TypeReg || !fs.ValidPath(header.Name) || !known {
		return fmt.Errorf("%w: it has %.200q", errForeign, header.Name)
	}
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) == nil && header.Size > int64(disk.Bavail)*disk.Bsize {
		return &fs.PathError{Op: "unpack", Path: header.Name, Err: unix.ENOSPC}
	} else if err := os.MkdirAll(filepath.Join(dir, path.Dir(header.Name)), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(dir, header.Name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600) //nolint:gosec // The name is valid, so it has no "..".
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, content, header.Size)
	// Retention goes by this time.
	return errors.Join(err, file.Close(), os.Chtimes(file.Name(), header.ModTime, header.ModTime))
}

func check(ctx context.Context, home string) (audit.Report, error) {
	if _, err := os.Stat(filepath.Join(home, store.Database)); err != nil {
		return audit.Report{}, errors.New("it has none")
	}
	keys, err := signing.In(home).Public()
	if err != nil {
		return audit.Report{}, err
	}
	records, err := store.Open(ctx, home)
	if err != nil {
		return audit.Report{}, err
	}
	report, err := records.CheckLog(ctx, new(audit.Checker), keys)
	return report, errors.Join(err, records.Close())
}
