// Package engine compiles, caches and runs WebAssembly modules, on wazero.
//
// A module is rewritten and compiled by a child process, which can be killed (compiler.go),
// into a cache on disk (disk.go). Only what has come through that is loaded here.
package engine

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"time"

	"github.com/tetratelabs/wazero"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/rewrite"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/vfs"
)

// Limits bound what modules cost before they run.
type Limits struct {
	// CompileTime and CompileMemory are those of the process that compiles one.
	CompileTime   time.Duration
	CompileMemory int64
	// Compiled is the most that one may come to.
	Compiled int64
	// Disk bounds each tenant's cache, and Idle the modules that stay loaded while none runs.
	Disk, Idle int64
	// Room is for all instances and loaded modules together.
	Room Room
}

// DefaultLimits are those of an engine that is given none.
func DefaultLimits() Limits {
	return Limits{CompileTime: 2 * time.Minute, CompileMemory: 1 << 30, Compiled: 256 << 20, Disk: 1 << 30, Idle: 256 << 20, Room: defaultRoom()}
}

const (
	// mostCompilers bounds the child processes, of which a tenant has one.
	mostCompilers = 2
	// mostStamps bounds the files whose digests are remembered, for each tenant.
	mostStamps = 1024
)

// Supported fails on a processor for which wazero has no compiler.
func Supported() error {
	if runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		return errors.New("wazero has no compiler for " + runtime.GOARCH)
	}
	return nil
}

// An Engine holds the modules of all tenants, apart. It is safe for concurrent use.
type Engine struct {
	dir       string
	limits    Limits
	compilers turns
	room      vacancy

	mu      sync.Mutex
	scopes  map[string]*scope
	modules map[key]*Module
}

// A scope is a tenant's part of the cache. Nothing is looked up across scopes, so a digest
// grants nothing, and how long a load takes says nothing of what another tenant has run.
type scope struct {
	// name is safe in a path.
	name                        string
	hashing, compiling, loading turns
	// digests is guarded by the engine's lock.
	digests map[vfs.Stamp]digest
}

type digest = [sha256.Size]byte

// A key has a digest or a builtin.
type key struct {
	scope   *scope
	digest  digest
	builtin *Builtin
}

// turns is a semaphore.
type turns chan struct{}

func (t turns) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t turns) give() { <-t }

// New returns an engine whose cache is the folder dir, which nobody else may write.
func New(dir string, limits Limits) *Engine {
	return &Engine{
		dir: dir, limits: limits, compilers: make(turns, mostCompilers), room: vacancy{left: limits.Room},
		scopes: map[string]*scope{}, modules: map[key]*Module{},
	}
}

// A Module is ready to be instantiated, until it is released.
type Module struct {
	engine *Engine
	key    key
	// loading is held to look at loaded for the first time, and to set it.
	loading turns
	*loaded
	// vacate gives back the room of one that is loaded.
	vacate func()

	// These are guarded by the engine's lock.
	users    int
	released time.Time
}

// A Builtin is a module of the operator's. All tenants share it, and it stays loaded.
type Builtin struct {
	// Read returns the binary.
	Read func() ([]byte, error)
	// Imports, if set, adds the host modules that it needs beside WASI.
	Imports func(context.Context, wazero.Runtime) error
}

// Load returns the module in a file of a tenant's sandbox, and compiles it if need be.
func (e *Engine) Load(ctx context.Context, tenant string, file *vfs.File) (*Module, error) {
	size := file.Stat().Size
	content := io.NewSectionReader(file, 0, size)
	var start [8]byte
	n, _ := content.ReadAt(start[:], 0) // what cannot be read is no module
	if err := rewrite.CheckHeader(start[:n]); err != nil {
		return nil, err
	} else if size > rewrite.MaxSize {
		return nil, fmt.Errorf("it is over %d MiB: strip it, or use the gvisor tier", rewrite.MaxSize>>20)
	}
	s := e.scope(fmt.Sprintf("tenant-%.16x", sha256.Sum256([]byte(tenant))))
	sum, err := e.digest(ctx, s, file, content)
	if err != nil {
		return nil, err
	}
	return e.acquire(ctx, key{scope: s, digest: sum}, func() (*loaded, error) { return e.load(ctx, s, sum, content, nil) })
}

// LoadBuiltin is Load for a module of the operator's.
func (e *Engine) LoadBuiltin(ctx context.Context, b *Builtin) (*Module, error) {
	s := e.scope("builtin")
	return e.acquire(ctx, key{scope: s, builtin: b}, func() (*loaded, error) {
		binary, err := b.Read()
		if err != nil {
			return nil, err
		}
		return e.load(ctx, s, sha256.Sum256(binary), io.NewSectionReader(bytes.NewReader(binary), 0, int64(len(binary))), b.Imports)
	})
}

func (e *Engine) scope(name string) *scope {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.scopes[name] == nil {
		e.scopes[name] = &scope{name: name, hashing: make(turns, 1), compiling: make(turns, 1), loading: make(turns, 1), digests: map[vfs.Stamp]digest{}}
	}
	return e.scopes[name]
}

// digest hashes a file, unless it is one of the host's that has not changed since the last time.
func (e *Engine) digest(ctx context.Context, s *scope, file *vfs.File, content *io.SectionReader) (sum digest, err error) {
	stamp, stamped := file.Stamp()
	e.mu.Lock()
	sum, known := s.digests[stamp]
	e.mu.Unlock()
	if stamped && known {
		return sum, nil
	}
	// One at a time, since no sandbox is charged for it, and so that the others can be killed.
	if err := s.hashing.take(ctx); err != nil {
		return sum, err
	}
	defer s.hashing.give()
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(content.Outer())); err != nil {
		return sum, err
	}
	sum = digest(hash.Sum(nil))
	if after, still := file.Stamp(); stamped && still && after == stamp {
		e.mu.Lock()
		defer e.mu.Unlock()
		if len(s.digests) >= mostStamps {
			clear(s.digests)
		}
		s.digests[stamp] = sum
	}
	return sum, nil
}

// acquire loads a module once, however many ask. If one of them gives up, the next tries.
func (e *Engine) acquire(ctx context.Context, k key, load func() (*loaded, error)) (*Module, error) {
	e.mu.Lock()
	m := e.modules[k]
	if m == nil {
		m = &Module{engine: e, key: k, loading: make(turns, 1)}
		e.modules[k] = m
	}
	m.users++
	e.mu.Unlock()

	err := m.loading.take(ctx)
	if err == nil {
		if m.loaded == nil {
			err = m.fill(load)
		}
		m.loading.give()
	}
	if err != nil {
		m.Release()
		return nil, err
	}
	return m, nil
}

func (m *Module) fill(load func() (*loaded, error)) (err error) {
	if m.vacate, err = m.engine.room.take(Room{Mappings: moduleMappings}); err != nil {
		return err
	}
	if m.loaded, err = load(); err != nil {
		m.vacate()
	}
	return err
}

// Size returns the bytes of the module and its native code.
func (m *Module) Size() int64 { return m.size }

// Release ends one use of the module, whose instances must have been closed.
func (m *Module) Release() {
	e := m.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if m.users--; m.users > 0 {
		return
	}
	if m.released = time.Now(); m.loaded == nil {
		delete(e.modules, m.key)
	}
	for e.evict() {
	}
}

// evict unloads the module that has been idle the longest, if the idle ones are too many.
func (e *Engine) evict() bool {
	var oldest *Module
	var idle int64
	for _, m := range e.modules {
		if m.users > 0 || m.key.builtin != nil {
			continue
		}
		if idle += m.size; oldest == nil || m.released.Before(oldest.released) {
			oldest = m
		}
	}
	if idle <= e.limits.Idle {
		return false
	}
	delete(e.modules, oldest.key)
	oldest.close()
	oldest.vacate()
	return true
}
