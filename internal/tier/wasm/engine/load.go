package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/rewrite"
)

// runtimeCost is what a runtime and its host modules are taken to hold.
const runtimeCost = 256 << 10

// A loaded module has a runtime to itself, since one never forgets the types that it has seen.
type loaded struct {
	cache     wazero.CompilationCache
	runtime   wazero.Runtime
	compiled  wazero.CompiledModule
	footprint rewrite.Footprint
	size      int64
}

// compileInto compiles a rewritten module into the folder dir, or finds it compiled there.
func compileInto(dir string, rewritten []byte) (_ *loaded, err error) {
	ctx, l := context.Background(), new(loaded)
	if l.cache, err = wazero.NewCompilationCacheWithDir(dir); err != nil {
		return nil, err
	}
	l.runtime = wazero.NewRuntimeWithConfig(ctx,
		wazero.NewRuntimeConfig().WithCoreFeatures(api.CoreFeaturesV2).WithDebugInfoEnabled(false).WithCompilationCache(l.cache))
	if l.compiled, err = l.runtime.CompileModule(ctx, rewritten); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *loaded) close() {
	// Neither fails: they hold only memory.
	_ = l.runtime.Close(context.Background())
	_ = l.cache.Close(context.Background())
}

// load takes a module from the disk, and has it compiled first if it is missing or damaged.
func (e *Engine) load(ctx context.Context, s *scope, sum digest, content *io.SectionReader, imports func(context.Context, wazero.Runtime) error) (*loaded, error) {
	dir := filepath.Join(e.dir, s.name, entryName(sum))
	l, err := s.loadEntry(ctx, dir)
	// Twice, since another process may prune the new entry, or take it for the damaged one.
	for try := 0; err != nil && ctx.Err() == nil && try < 2; try++ {
		if !errors.Is(err, errAbsent) {
			_ = os.RemoveAll(dir) // if it stays, the next load fails and says why
		}
		if err := e.compile(ctx, s, sum, content, dir); err != nil {
			return nil, err
		}
		l, err = s.loadEntry(ctx, dir)
	}
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, fmt.Errorf("cannot use the cache of modules: %w: remove %s", withoutPath(err), cacheHint)
	}
	if err = link(ctx, l.runtime); err == nil && imports != nil {
		err = imports(ctx, l.runtime)
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

// cacheHint names the cache to a tenant, who is not told the host's paths.
const cacheHint = "the folder of modules in hotcell's state directory"

func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}

// loadEntry loads one entry of a scope at a time, and can be given up on. wazero validates the
// module again, which cannot be stopped, and may take as long as the compiler was allowed.
func (s *scope) loadEntry(ctx context.Context, dir string) (*loaded, error) {
	if err := s.loading.take(ctx); err != nil {
		return nil, err
	}
	type result struct {
		loaded *loaded
		err    error
	}
	done := make(chan result)
	go func() {
		defer s.loading.give()
		l, err := openEntry(dir)
		select {
		case done <- result{l, err}:
		case <-ctx.Done():
			if err == nil {
				l.close()
			}
		}
	}()
	select {
	case r := <-done:
		return r.loaded, r.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func openEntry(dir string) (*loaded, error) {
	m, rewritten, err := readEntry(dir)
	if err != nil {
		return nil, err
	}
	l, err := compileInto(dir, rewritten)
	if err == nil {
		l.footprint, l.size = m.Footprint, m.Size+m.Footprint.Decoded+runtimeCost
	}
	return l, err
}
