package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/assemble"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/budget"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/vfs"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/wasi"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func newFiles(t *testing.T) *vfs.FS {
	files := vfs.New(vfs.Quota{Bytes: 1 << 30, Inodes: 100}, budget.NewMemory(1<<30))
	t.Cleanup(files.Close)
	return files
}

// load loads a module from a sandbox's scratch.
func load(ctx context.Context, t *testing.T, e *Engine, tenant string, binary []byte) (*Module, error) {
	files := newFiles(t)
	must(t, files.Scratch("/tmp"), files.WriteFile("/tmp/module", binary))
	file, err := files.Open("/tmp/module", vfs.Read)
	must(t, err)
	return e.Load(ctx, tenant, file)
}

func exiting(code int) []byte {
	m := new(assemble.Module)
	return m.Command(m.Exit(assemble.I32(code)))
}

// expectExit runs a module, and releases it.
func expectExit(t *testing.T, m *Module, code int) {
	t.Helper()
	defer m.Release()
	i, err := m.Instantiate(t.Context(), newHost(t, 1<<20))
	must(t, err)
	defer i.Close()
	if _, err := i.Call("_start"); !errors.Is(err, wasi.Exit(code)) {
		t.Errorf("got %v, want exit status %d", err, code)
	}
}

func loadAndRun(t *testing.T, e *Engine, tenant string, code int) {
	t.Helper()
	m, err := load(t.Context(), t, e, tenant, exiting(code))
	must(t, err)
	expectExit(t, m, code)
}

func entries(dir string) []string {
	all, _ := filepath.Glob(filepath.Join(dir, "*", "*"))
	return all
}

// uncompiling returns an engine that can only use what is on the disk.
func uncompiling(dir string) *Engine {
	limits := DefaultLimits()
	limits.CompileTime = 0
	return New(dir, limits)
}

func TestEachTenantHasItsOwnCache(t *testing.T) {
	dir := t.TempDir()
	e := New(dir, DefaultLimits())
	loadAndRun(t, e, "a", 1)
	loadAndRun(t, uncompiling(dir), "a", 1)

	e.limits.CompileTime = 0
	for _, tenant := range []string{"b", "", "../a", "A"} {
		if _, err := load(t.Context(), t, e, tenant, exiting(1)); err == nil {
			t.Errorf("tenant %q was given what another had compiled", tenant)
		}
	}
	must(t, os.RemoveAll(dir))
	loadAndRun(t, e, "a", 1) // from memory
}

func TestADamagedEntryIsRebuilt(t *testing.T) {
	dir := t.TempDir()
	loadAndRun(t, New(dir, DefaultLimits()), "", 1)
	var files []string
	must(t, filepath.WalkDir(dir, func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			files = append(files, name)
		}
		return err
	}))
	if len(files) != 3 {
		t.Fatalf("an entry holds %v", files)
	}
	flip := func(name string) error {
		content, err := os.ReadFile(name)
		// In native code this is a function's offset, which wazero's own checksum leaves out.
		content[24] ^= 1
		return errors.Join(err, os.WriteFile(name, content, 0o600))
	}
	for _, name := range files {
		for _, damage := range []func(string) error{flip, os.Remove} {
			must(t, damage(name))
			if _, _, err := readEntry(entries(dir)[0]); err == nil {
				t.Errorf("damage to %s went unnoticed", filepath.Base(name))
			}
			loadAndRun(t, New(dir, DefaultLimits()), "", 1)
		}
	}
}

func TestEnginesShareAFolder(t *testing.T) {
	dir := t.TempDir()
	var all sync.WaitGroup
	for range 3 {
		e := New(dir, DefaultLimits())
		for range 3 {
			all.Go(func() { loadAndRun(t, e, "", 1) })
		}
	}
	if all.Wait(); len(entries(dir)) != 1 {
		t.Errorf("it holds %v", entries(dir))
	}
}

func TestBothCachesAreBounded(t *testing.T) {
	dir, limits := t.TempDir(), DefaultLimits()
	limits.Disk, limits.Idle = runtimeCost*5/2, runtimeCost*3/2
	e := New(dir, limits)
	loadAndRun(t, e, "other", 1)
	inUse, err := load(t.Context(), t, e, "", exiting(1))
	must(t, err)
	abandoned := filepath.Join(dir, inUse.key.scope.name, draftPrefix+"1")
	must(t, os.Mkdir(abandoned, 0o700), os.Chtimes(abandoned, time.Time{}, time.Now().Add(-2*draftLife)))
	for code := 2; code <= 4; code++ {
		loadAndRun(t, e, "", code)
	}
	if len(e.modules) != 2 || len(entries(dir)) != 3 {
		t.Errorf("%d modules are loaded, and the disk has %v", len(e.modules), entries(dir))
	}
	expectExit(t, inUse, 1)
	loadAndRun(t, uncompiling(dir), "", 4)
	loadAndRun(t, uncompiling(dir), "other", 1)
}

func TestCompilingIsBounded(t *testing.T) {
	// Each call's result is live to the end of one huge function.
	m := new(assemble.Module)
	const calls = 100_000
	hostile := m.Command(slices.Repeat(m.WASI("sched_yield", ""), calls), slices.Repeat(assemble.Op(0x6a), calls-1), assemble.Drop(nil))
	killed := errors.New("the command was killed")
	for want, limit := range map[string]func(*Limits) (binary []byte, patience time.Duration){
		"took over 50ms": func(l *Limits) ([]byte, time.Duration) {
			l.CompileTime = 50 * time.Millisecond
			return hostile, time.Hour
		},
		"over 32 MiB of memory": func(l *Limits) ([]byte, time.Duration) { l.CompileMemory = 32 << 20; return hostile, time.Hour },
		killed.Error():          func(*Limits) ([]byte, time.Duration) { return hostile, 50 * time.Millisecond },
		"compiles to over":      func(l *Limits) ([]byte, time.Duration) { l.Compiled = 100; return exiting(0), time.Hour },
		"cut short":             func(*Limits) ([]byte, time.Duration) { return hostile[:1000], time.Hour },
		"is not valid":          func(*Limits) ([]byte, time.Duration) { return new(assemble.Module).Command(assemble.I32(1)), time.Hour },
	} {
		dir, limits := t.TempDir(), DefaultLimits()
		binary, patience := limit(&limits)
		ctx, cancel := context.WithTimeoutCause(t.Context(), patience, killed)
		e := New(dir, limits)
		if _, err := load(ctx, t, e, "", binary); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if cancel(); len(entries(dir))+len(e.modules)+len(e.compilers) > 0 {
			t.Errorf("%s: it left %v, or a module or a turn", want, entries(dir))
		}
	}
}

func TestAModuleIsNotCachedAsAnother(t *testing.T) {
	e, other := New(t.TempDir(), DefaultLimits()), string(exiting(2))
	_, err := e.load(t.Context(), e.scope("s"), sha256.Sum256(exiting(1)), io.NewSectionReader(strings.NewReader(other), 0, int64(len(other))), nil)
	if err == nil || !strings.Contains(err.Error(), "changed") {
		t.Errorf("got %v", err)
	}
}

func TestAHostsFileIsHashedAgainOnceItChanges(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it is always hashed here")
	}
	t.Parallel()
	e, name := New(t.TempDir(), DefaultLimits()), filepath.Join(t.TempDir(), "module")
	run := func(code, stamps int) {
		t.Helper()
		files := newFiles(t)
		must(t, files.Lend("/module", name, false))
		file, err := files.Open("/module", vfs.Read)
		must(t, err)
		m, err := e.Load(t.Context(), "", file)
		must(t, err)
		if expectExit(t, m, code); len(m.key.scope.digests) < stamps {
			t.Errorf("its digest was not remembered")
		}
	}
	// The same size and time of modification, as a reproducible build gives.
	for code := 1; code <= 2; code++ {
		must(t, os.WriteFile(name, exiting(code), 0o600), os.Chtimes(name, time.Time{}, time.Unix(1, 0)))
		run(code, 0)
		time.Sleep(2100 * time.Millisecond)
		run(code, 1)
	}
}

func TestATenantHashesOneModuleAtATime(t *testing.T) {
	e, killed := New(t.TempDir(), DefaultLimits()), errors.New("killed")
	m, err := load(t.Context(), t, e, "a", exiting(1))
	must(t, err)
	must(t, m.key.scope.hashing.take(t.Context()))
	ctx, cancel := context.WithTimeoutCause(t.Context(), 50*time.Millisecond, killed)
	defer cancel()
	if _, err := load(ctx, t, e, "a", exiting(1)); !errors.Is(err, killed) {
		t.Errorf("a second got %v", err)
	}
	loadAndRun(t, e, "b", 1)
}

func TestABuiltinIsReadUntilItIsThere(t *testing.T) {
	e, missing, reads := New(t.TempDir(), DefaultLimits()), errors.New("not installed"), 0
	builtin := &Builtin{Read: func() ([]byte, error) {
		if reads++; reads == 1 {
			return nil, missing
		}
		return exiting(1), nil
	}}
	if _, err := e.LoadBuiltin(t.Context(), builtin); !errors.Is(err, missing) {
		t.Errorf("got %v", err)
	}
	e.limits.Idle = 0
	for range 2 {
		m, err := e.LoadBuiltin(t.Context(), builtin)
		must(t, err)
		expectExit(t, m, 1)
	}
	if reads != 2 {
		t.Errorf("it was read %d times", reads)
	}
}
