package engine

import (
	"context"
	"slices"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/rewrite"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/wasi"
)

// link adds WASI, the broker, and what a rewritten module calls beside it.
func link(ctx context.Context, runtime wazero.Runtime) error {
	const i32 = api.ValueTypeI32
	_, err := runtime.NewHostModuleBuilder(rewrite.HostModule).
		NewFunctionBuilder().WithGoFunction(api.GoFunc(refuel), nil, []api.ValueType{i32}).Export(rewrite.Yield).
		NewFunctionBuilder().WithGoModuleFunction(api.GoModuleFunc(fillMemory), []api.ValueType{i32, i32, i32}, nil).Export(rewrite.MemoryFill).
		NewFunctionBuilder().WithGoModuleFunction(api.GoModuleFunc(copyMemory), []api.ValueType{i32, i32, i32}, nil).Export(rewrite.MemoryCopy).
		Instantiate(ctx)
	if err == nil {
		err = linkBroker(ctx, runtime)
	}
	if err != nil {
		return err
	}
	return wasi.Link(ctx, runtime, func(ctx context.Context) *wasi.System { return From(ctx).system })
}

func refuel(ctx context.Context, stack []uint64) {
	i := From(ctx)
	if i.Yield(); i.Tick != nil {
		i.Tick()
	}
	stack[0] = rewrite.Fuel
}

// span returns a part of a module's memory, or traps.
func span(module api.Module, address, length uint64) []byte {
	part, ok := module.Memory().Read(uint32(address), uint32(length))
	if !ok {
		panic(&Trap{"out of bounds memory access"})
	}
	return part
}

func fillMemory(ctx context.Context, module api.Module, stack []uint64) {
	for piece := range slices.Chunk(span(module, stack[0], stack[2]), rewrite.MaxBulk) {
		piece[0] = byte(stack[1])
		for done := 1; done < len(piece); done *= 2 {
			copy(piece[done:], piece[:done])
		}
		From(ctx).Yield()
	}
}

func copyMemory(ctx context.Context, module api.Module, stack []uint64) {
	to, from := span(module, stack[0], stack[2]), span(module, stack[1], stack[2])
	// The two may overlap, so a copy upward begins at the end.
	for upward := uint32(stack[0]) > uint32(stack[1]); len(to) > 0; From(ctx).Yield() {
		n := min(len(to), rewrite.MaxBulk)
		if rest := len(to) - n; upward {
			copy(to[rest:], from[rest:])
			to, from = to[:rest], from[:rest]
		} else {
			copy(to, from[:n])
			to, from = to[n:], from[n:]
		}
	}
}
