package engine

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/rewrite"
)

// An entry of the cache is a folder: the rewritten module, wazero's own cache of it, and a
// manifest. It is made under another name and never changes, so processes need no lock.
const (
	layoutVersion = 1
	moduleFile    = "module.wasm"
	manifestFile  = "manifest.json"
	draftPrefix   = "draft-"
	// draftLife is well over the time for which a compiler may run.
	draftLife = time.Hour
)

var (
	errAbsent  = errors.New("an entry is missing")
	errDamaged = errors.New("an entry is damaged")
)

// WazeroVersion returns that of the library in this program.
func WazeroVersion() string { return wazeroVersion() }

var wazeroVersion = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if dep.Path == "github.com/tetratelabs/wazero" {
				return dep.Version
			}
		}
	}
	return "unknown"
})

// entryName differs between versions, whose entries are never read and in time are pruned.
func entryName(sum digest) string {
	version := fmt.Appendf(nil, "%d %d %s %s %s", layoutVersion, rewrite.Version, WazeroVersion(), runtime.GOOS, runtime.GOARCH)
	return fmt.Sprintf("%x-%.4x", sum, sha256.Sum256(version))
}

// A manifest's own time is when its entry was last loaded.
type manifest struct {
	Footprint rewrite.Footprint `json:"footprint"`
	Size      int64             `json:"size"`
	// Checksum covers the footprint and each file. It finds damage, and not an attack:
	// whoever can write the cache can run native code in hotcell.
	Checksum uint32 `json:"checksum"`
}

// survey returns the manifest that an entry's files should have, and the module among them.
func survey(dir string, footprint rewrite.Footprint) (manifest, []byte, error) {
	m, hash := manifest{Footprint: footprint}, crc32.New(crc32.MakeTable(crc32.Castagnoli))
	_, _ = fmt.Fprint(hash, footprint) // a hash takes all
	var module bytes.Buffer
	files := os.DirFS(dir)
	err := fs.WalkDir(files, ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() || name == manifestFile {
			return err
		}
		file, err := files.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		var to io.Writer = hash
		if info, err := e.Info(); err == nil && name == moduleFile {
			module.Grow(int(info.Size()))
			to = io.MultiWriter(hash, &module)
		}
		size, err := io.Copy(to, file)
		_, _ = fmt.Fprint(hash, name, size)
		m.Size += size
		return err
	})
	m.Checksum = hash.Sum32()
	return m, module.Bytes(), err
}

// seal writes the manifest of a draft.
func seal(dir string, footprint rewrite.Footprint) (manifest, error) {
	m, _, err := survey(dir, footprint)
	if err != nil {
		return m, err
	}
	text, err := json.Marshal(m)
	if err != nil {
		return m, err
	}
	return m, os.WriteFile(filepath.Join(dir, manifestFile), text, 0o600)
}

func readManifest(dir string) (m manifest, err error) {
	text, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err == nil && json.Unmarshal(text, &m) != nil {
		err = errDamaged
	}
	return m, err
}

// readEntry checks an entry, and returns its module.
func readEntry(dir string) (manifest, []byte, error) {
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return manifest{}, nil, errAbsent
	}
	m, err := readManifest(dir)
	if err != nil {
		return m, nil, err
	}
	found, module, err := survey(dir, m.Footprint)
	if err == nil && found != m {
		err = errDamaged
	}
	_ = os.Chtimes(filepath.Join(dir, manifestFile), time.Time{}, time.Now()) // at worst it is pruned early
	return m, module, err
}

// prune removes a scope's abandoned drafts, and its entries beyond limit bytes but for the newest.
// What cannot be removed now is tried again after the next compile.
func prune(dir string, limit int64) {
	type entry struct {
		dir  string
		size int64
		used time.Time
	}
	var entries []entry
	found, _ := os.ReadDir(dir)
	for _, f := range found {
		e := entry{dir: filepath.Join(dir, f.Name())}
		if strings.HasPrefix(f.Name(), draftPrefix) {
			if info, err := f.Info(); err == nil && time.Since(info.ModTime()) > draftLife {
				_ = os.RemoveAll(e.dir)
			}
			continue
		}
		// One that has no manifest is the oldest, and too large.
		m, err := readManifest(e.dir)
		info, statErr := os.Stat(filepath.Join(e.dir, manifestFile))
		if e.size = limit; err == nil && statErr == nil {
			e.size, e.used = m.Size+runtimeCost, info.ModTime()
		}
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b entry) int { return b.used.Compare(a.used) })
	for i, e := range entries {
		if limit -= e.size; limit < 0 && i > 0 {
			_ = os.RemoveAll(e.dir)
		}
	}
}
