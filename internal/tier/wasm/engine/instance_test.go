package engine

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/assemble"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/budget"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/wasi"
)

func newHost(t *testing.T, memory int64) *Host {
	return &Host{Memory: budget.NewMemory(memory), CPU: budget.NewCPU(0), WASI: wasi.Config{Files: newFiles(t), Open: new(atomic.Int64)}}
}

func compiled(t *testing.T, binary []byte) *Module {
	m, err := load(t.Context(), t, New(t.TempDir(), DefaultLimits()), "", binary)
	must(t, err)
	return m
}

func TestHowAnInstanceEnds(t *testing.T) {
	type module = assemble.Module
	i32, page := assemble.I32, 1<<16
	for name, c := range map[string]struct {
		write  func(*module) assemble.Code
		memory int64
		want   string
	}{
		"growth that fits": {func(m *module) assemble.Code { return m.Exit(assemble.Grow(i32(10))) }, 1 << 20, "exit status 1"},
		"growth that does not": {func(m *module) assemble.Code {
			return assemble.Seq(assemble.Drop(assemble.Grow(i32(16))), m.Exit(i32(0)))
		}, 1 << 20, "out of memory"},
		"a large start": {func(m *module) assemble.Code { m.Pages = 16; return nil }, 1 << 20, "out of memory"},
		"a large table": {func(m *module) assemble.Code {
			m.Extra = map[byte][]byte{4: {1, 0x70, 0, 0x80, 0x80, 0x20}}
			return nil
		}, 1 << 20, "out of memory"},
		"a deep stack":   {func(m *module) assemble.Code { return m.Recurse(1, 500_000) }, 1 << 20, "out of memory"},
		"an endless one": {func(m *module) assemble.Code { return m.Recurse(1, -1) }, 1 << 30, "wasm trap: stack overflow"},
		"an abort":       {func(*module) assemble.Code { return assemble.Trap() }, 1 << 20, "wasm trap: unreachable"},
		"a wild pointer": {func(*module) assemble.Code { return assemble.Store(i32(page-3), i32(0)) }, 1 << 20, "wasm trap: out of bounds memory access"},
		"a fill past the end": {func(m *module) assemble.Code {
			m.Pages = 31
			return assemble.Fill(i32(1), i32(0), i32(32*page))
		}, 4 << 20, "wasm trap: out of bounds memory access"},
		"a copy that wraps": {func(*module) assemble.Code { return assemble.Move(i32(0), i32(2), i32(-1)) }, 1 << 20, "wasm trap: out of bounds memory access"},
		"a strange call":    {func(m *module) assemble.Code { return m.Import("env", "system", "", "") }, 1 << 20, "not a program for WASI"},
		"no memory at all": {func(m *module) assemble.Code {
			m.Extra = map[byte][]byte{5: nil, 7: []byte("\x01\x06_start\x00\x18"), 11: nil}
			return m.Exit(m.WASI("random_get", "ii", i32(0), i32(1)))
		}, 1 << 20, "exit status 21"},
	} {
		t.Run(name, func(t *testing.T) {
			m, host := new(module), newHost(t, c.memory)
			i, err := compiled(t, m.Command(c.write(m))).Instantiate(t.Context(), host)
			if err == nil {
				_, err = i.Call("_start")
				i.Close()
			}
			if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") {
				t.Errorf("got %v, want %q", err, c.want)
			}
			if usage := host.Memory.Usage(); usage.Used != 0 {
				t.Errorf("it left %+v", usage)
			}
		})
	}
}

// Native code that does not yield would hold up the collector, and with it every other sandbox.
func TestARecursionLetsTheHostGoOn(t *testing.T) {
	m, killed := new(assemble.Module), errors.New("killed")
	ctx, kill := context.WithCancelCause(t.Context())
	i, err := compiled(t, m.Command(m.Recurse(2, 32))).Instantiate(ctx, newHost(t, 1<<20))
	must(t, err)
	defer i.Close()
	var ticked atomic.Bool
	i.Tick = func() { ticked.Store(true) }
	go func() {
		for !ticked.Load() && ctx.Err() == nil {
			runtime.Gosched()
		}
		runtime.GC()
		kill(killed)
	}()
	if _, err := i.Call("_start"); !errors.Is(err, killed) {
		t.Errorf("got %v", err)
	}
}

func TestLongFillsAndCopies(t *testing.T) {
	const length, near = 3<<20 + 5, 1000
	m, i32 := &assemble.Module{Pages: 127}, assemble.I32
	module := compiled(t, m.Command(
		assemble.Move(i32(near), i32(0), i32(length)), assemble.Move(i32(1), i32(3*near), i32(length)), assemble.Fill(i32(4<<20), i32(0x107), i32(length))))
	i, err := module.Instantiate(t.Context(), newHost(t, 16<<20))
	must(t, err)
	defer i.Close()
	got, _ := i.Memory().Read(0, i.Memory().Size())
	_, _ = rand.Read(got)
	want := slices.Clone(got)
	copy(want[near:], want[:length])
	copy(want[1:], want[3*near:][:length])
	copy(want[4<<20:], bytes.Repeat([]byte{7}, length))
	if _, err := i.Call("_start"); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the memory is wrong, after %v", err)
	}
}

// One instruction would otherwise hold up the collector for a second.
func TestALongFillCanBeStoppedHalfway(t *testing.T) {
	const size = 512 << 20
	m := &assemble.Module{Pages: size >> 16}
	// The refused growth is what stops it, at its first yield.
	host := newHost(t, size+1<<20)
	i, err := compiled(t, m.Command(assemble.Drop(assemble.Grow(assemble.I32(100))), assemble.Fill(assemble.I32(0), assemble.I32(1), assemble.I32(size)))).Instantiate(t.Context(), host)
	must(t, err)
	defer i.Close()
	_, err = i.Call("_start")
	first, _ := i.Memory().ReadByte(0)
	last, _ := i.Memory().ReadByte(size - 1)
	if !errors.Is(err, ErrOutOfMemory) || first != 1 || last != 0 {
		t.Errorf("it ended with %v, having left %d at the start and %d at the end", err, first, last)
	}
}

func TestAnInstanceFindsNothingOfAnEarlierOne(t *testing.T) {
	m, i32 := new(assemble.Module), assemble.I32
	const address = 100_000
	module := compiled(t, m.Command(assemble.Drop(assemble.Grow(i32(1))), assemble.Set(0, assemble.Load(i32(address))),
		assemble.Store(i32(address), i32(7)), m.Exit(assemble.Get(0))))
	for range 3 {
		i, err := module.Instantiate(t.Context(), newHost(t, 1<<20))
		must(t, err)
		_, err = i.Call("_start")
		if left, _ := i.Memory().ReadByte(address); !errors.Is(err, wasi.Exit(0)) || left != 7 {
			t.Errorf("got %v, and it left %d", err, left)
		}
		i.Close()
	}
}

// With more memory, wazero would read 2 GiB below the module's, and this test would crash.
func TestNoAddressHasItsTopBit(t *testing.T) {
	const pages, high = mostLinear >> 16, -1<<31 + 64
	i32 := assemble.I32
	for _, c := range []struct {
		first, more, address int
		memory               int64
		want                 string
	}{
		{1, pages - 1, mostLinear - 4, 3 << 30, "exit status 7"},
		{1, pages, high, 3 << 30, "out of bounds"},
		{pages + 1, 0, high, 3 << 30, "starts at over 2 GiB"},
		{1, pages, high, 2 << 30, "out of memory"},
	} {
		m := &assemble.Module{Pages: c.first - 1}
		// After a call, wazero works out afresh an address that it has already checked.
		i, err := compiled(t, m.Command(assemble.Drop(assemble.Grow(i32(c.more))), assemble.Set(0, i32(c.address)),
			assemble.Store(assemble.Get(0), i32(7)), assemble.Call(m.Func("")), m.Exit(assemble.Load(assemble.Get(0))))).Instantiate(t.Context(), newHost(t, c.memory))
		if err == nil {
			_, err = i.Call("_start")
			i.Close()
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestAllSandboxesShareTheRoom(t *testing.T) {
	for _, room := range []Room{{moduleMappings + 2*linearMappings, 1 << 40}, {moduleMappings + 3*linearMappings, 2 << 20}} {
		limits := DefaultLimits()
		limits.Room, limits.Idle = room, 0
		e := New(t.TempDir(), limits)
		m, err := load(t.Context(), t, e, "a", exiting(1))
		must(t, err)
		first, firstErr := m.Instantiate(t.Context(), newHost(t, 1<<20))
		second, secondErr := m.Instantiate(t.Context(), newHost(t, 1<<20))
		must(t, firstErr, secondErr)
		_, thirdErr := m.Instantiate(t.Context(), newHost(t, 1<<20))
		if _, otherErr := load(t.Context(), t, e, "b", exiting(1)); !errors.Is(thirdErr, ErrNoRoom) || !errors.Is(otherErr, ErrNoRoom) {
			t.Errorf("in %+v, a third instance got %v, and another module %v", room, thirdErr, otherErr)
		}
		first.Close()
		second.Close()
		second.Close()
		expectExit(t, m, 1)
		if _, err := load(t.Context(), t, e, "a", exiting(1)[:20]); err == nil || e.room.left != room {
			t.Errorf("of %+v, %+v came back", room, e.room.left)
		}
	}
}
