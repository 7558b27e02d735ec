package quickjs

import (
	"context"
	"errors"
	"slices"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/engine"
)

// defineImports gives a runtime the functions that the module imports, besides WASI's. All their
// parameters and results are 32-bit.
func defineImports(ctx context.Context, runtime wazero.Runtime) error {
	env := runtime.NewHostModuleBuilder("env")
	for _, each := range [...]struct {
		name            string
		params, results int
		run             func(r *runner, p [5]uint32) uint32
	}{
		{"host_call", 5, 1, func(r *runner, p [5]uint32) uint32 { return r.dispatch(span{p[0], p[1]}, p[3], p[4]) }},
		{"host_interrupt", 0, 1, (*runner).poll},
		{"host_promise_rejection", 3, 0, (*runner).noteRejection},
		{"host_module_normalize", 2, 1, (*runner).resolveModule},
		{"host_module_load", 2, 1, (*runner).loadModule},
		// A sandbox is in UTC, whatever its host is in.
		{"host_get_timezone_offset", 2, 1, func(*runner, [5]uint32) uint32 { return 0 }},
	} {
		words := func(n int) []api.ValueType { return slices.Repeat([]api.ValueType{api.ValueTypeI32}, n) }
		env.NewFunctionBuilder().WithGoFunction(api.GoFunc(func(ctx context.Context, stack []uint64) {
			r, isOurs := engine.From(ctx).Data.(*runner)
			if !isOurs {
				panic(errors.New("only hotcell's own QuickJS may import " + each.name))
			}
			var params [5]uint32
			for i := range each.params {
				params[i] = uint32(stack[i])
			}
			if result := each.run(r, params); each.results > 0 {
				stack[0] = uint64(result)
			}
		}), words(each.params), words(each.results)).Export(each.name)
	}
	_, err := env.Instantiate(ctx)
	return err
}

func (r *runner) poll([5]uint32) uint32 {
	if r.isInterrupted() {
		return 1
	}
	return 0
}

// noteRejection is told of a promise, its reason, and whether it has a handler now.
func (r *runner) noteRejection(p [5]uint32) uint32 {
	if r.discarding || r.interrupted {
		r.free(p[0], p[1])
	} else if _, threw := r.hook("rejected", p[0], p[1], r.newNumber(float64(p[2]))); threw {
		r.free(r.exception()) // such as for want of stack; QuickJS expects none here
	}
	return 0
}

// resolveModule is given the names of the importer and of what it asks for.
func (r *runner) resolveModule(p [5]uint32) uint32 {
	return r.answerInC("resolve", r.nameAt(p[0]), r.nameAt(p[1])).at
}

// loadModule is given a module's name, and where to put the size of its text.
func (r *runner) loadModule(p [5]uint32) uint32 {
	text := r.answerInC("load", r.nameAt(p[0]))
	r.setWord(p[1], text.size)
	return text.at
}

// nameAt makes a string of a C string, or of as much as a path may have.
func (r *runner) nameAt(at uint32) value { return r.stringOf(r.terminated(at, maxPath)) }

// answerInC returns a hook's string as one that the module frees, or nothing if the hook threw.
func (r *runner) answerInC(hook string, arguments ...value) span {
	answer, threw := r.invokeHook(hook, arguments...)
	if threw {
		return span{}
	}
	defer r.free(answer)
	text := r.utf8(answer)
	defer r.freeUTF8(text)
	return r.duplicate(text)
}
