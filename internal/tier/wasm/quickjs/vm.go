package quickjs

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"

	"github.com/tetratelabs/wazero/api"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/engine"
)

// A value is the address of a JSValue on the module's heap. Whoever has one from the module frees it.
type value = uint32

// A span is some of the module's memory, by the module's own account.
type span struct{ at, size uint32 }

// maxNesting bounds how often the module and the host may call each other in turn, since each
// turn takes a stack of the host's. The kernel needs five.
const maxNesting = 16

// An instance is what is needed of the engine's.
type instance interface {
	Call(name string, params ...uint64) (uint64, error)
	Memory() api.Memory
	Idle(wait func())
	CallBroker(name, key, arguments []byte) []byte
	Yield()
}

// A vm calls into an instance of QuickJS. A cell may have taken the instance over, so each
// address and size that comes back is checked before it is used.
//
// When a call fails the instance is of no more use. So the methods return no error, but panic
// with a [fault], which [recoverFault] stops. Within a host function that is wazero's way to trap too.
type vm struct {
	instance instance
	nesting  int
	// failed is the first fault, which the deferred calls of its unwinding must not replace.
	failed error
	// scratch is where the module writes a size, and a call's arguments are put.
	scratch   uint32
	undefined value
}

type fault struct{ error }

func (f fault) Unwrap() error { return f.error }

// recoverFault, if deferred, turns one into an error.
func recoverFault(err *error) {
	switch caught := recover().(type) {
	case nil:
	case fault:
		*err = caught.error
	default:
		panic(caught)
	}
}

// maxArguments is the most that the host passes to a function of the kernel.
const maxArguments = 4

func (v *vm) fail(err error) {
	v.failed = cmp.Or(v.failed, err)
	panic(fault{v.failed})
}

func (v *vm) call64(name string, params ...uint64) uint64 {
	if v.nesting++; v.nesting > maxNesting || v.failed != nil {
		v.fail(fmt.Errorf("QuickJS and its host have called each other %d deep", maxNesting))
	}
	result, err := v.instance.Call(name, params...)
	if err != nil {
		v.fail(err)
	}
	v.nesting--
	return result
}

func (v *vm) call(name string, params ...uint32) uint32 {
	wide := make([]uint64, len(params))
	for i, param := range params {
		wide[i] = uint64(param)
	}
	return uint32(v.call64(name, wide...))
}

// allocated checks an address that the module's allocator has given.
func (v *vm) allocated(at uint32) uint32 {
	if at == 0 {
		v.fail(engine.ErrOutOfMemory)
	}
	return at
}

// view returns the memory itself. It is good until the next call, which may move the memory.
func (v *vm) view(s span) []byte {
	data, within := v.instance.Memory().Read(s.at, s.size)
	if !within {
		v.fail(fmt.Errorf("QuickJS named %d bytes at %#x, which are outside its memory", s.size, s.at))
	}
	return data
}

func (v *vm) word(at uint32) uint32 { return binary.LittleEndian.Uint32(v.view(span{at, 4})) }

func (v *vm) setWord(at, to uint32) { binary.LittleEndian.PutUint32(v.view(span{at, 4}), to) }

// terminated returns a C string, or its first limit bytes.
func (v *vm) terminated(at, limit uint32) span {
	text, _, _ := bytes.Cut(v.view(span{at, min(limit, v.instance.Memory().Size()-at)}), []byte{0})
	return span{at, uint32(len(text))}
}

// newText allocates a C string, for the caller to fill.
func (v *vm) newText(size uint32) span {
	s := span{v.allocated(v.call("wasm_malloc", size+1)), size}
	v.view(span{s.at + size, 1})[0] = 0
	return s
}

// duplicate copies text within the module, so that the host holds none of it.
func (v *vm) duplicate(text span) span {
	s := v.newText(text.size)
	copy(v.view(s), v.view(text))
	return s
}

// put copies text in, and ends it as C does. It must be released.
func (v *vm) put(text string) span {
	s := v.newText(uint32(len(text)))
	copy(v.view(s), text)
	return s
}

func (v *vm) release(spans ...span) {
	for _, s := range spans {
		v.call("wasm_free", s.at)
	}
}

func (v *vm) free(values ...value) {
	for _, each := range values {
		v.call("qjs_free_value", each)
	}
}

func (v *vm) newUndefined() value { return v.allocated(v.call("qjs_get_undefined")) }

func (v *vm) newNumber(n float64) value {
	return v.allocated(uint32(v.call64("qjs_new_number", api.EncodeF64(n))))
}

func (v *vm) newString(text string) value {
	s := v.put(text)
	defer v.release(s)
	return v.stringOf(s)
}

func (v *vm) stringOf(s span) value { return v.allocated(v.call("qjs_new_string", s.at, s.size)) }

func (v *vm) number(of value) float64 {
	return api.DecodeF64(v.call64("qjs_get_float64", uint64(of)))
}

// utf8 returns a string's bytes, which end as in C and must be given to freeUTF8.
func (v *vm) utf8(of value) span {
	at := v.allocated(v.call("qjs_get_string_len", of, v.scratch))
	return span{at, v.word(v.scratch)}
}

func (v *vm) freeUTF8(s span) { v.call("qjs_free_cstring", s.at) }

// buffer returns the bytes of an ArrayBuffer.
func (v *vm) buffer(of value) (s span, is bool) {
	at := v.call("qjs_get_array_buffer", of, v.scratch)
	return span{at, v.word(v.scratch)}, at != 0
}

func (v *vm) property(of value, name string) value {
	s := v.put(name)
	defer v.release(s)
	return v.allocated(v.call("qjs_get_prop_string", of, s.at))
}

// invoke calls a function, and frees the arguments. If it throws, the exception is left pending.
func (v *vm) invoke(function value, arguments ...value) (result value, threw bool) {
	for i, each := range arguments {
		v.setWord(v.scratch+4*uint32(i), each)
	}
	result = v.allocated(v.call("qjs_call", function, v.undefined, uint32(len(arguments)), v.scratch))
	v.free(arguments...)
	if v.call("qjs_is_exception", result) != 0 {
		v.free(result)
		return 0, true
	}
	return result, false
}

// exception takes the one that is pending.
func (v *vm) exception() value { return v.allocated(v.call("qjs_get_exception")) }
