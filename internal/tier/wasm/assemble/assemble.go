// Package assemble writes small WASI commands, so that `hotcell verify`, `hotcell bench` and the tests
// need neither a compiler nor a binary in the repository.
//
// Code is written as nested calls, like the folded form of WebAssembly's text. A value is an
// i32 unless it says otherwise.
package assemble

import (
	"encoding/binary"
	"slices"
	"strings"
)

// Code is a run of instructions.
type Code []byte

// Seq joins code.
func Seq(parts ...Code) Code { return slices.Concat(parts...) }

// Op is an instruction with no immediates, after its operands.
func Op(code byte, operands ...Code) Code { return append(Seq(operands...), code) }

func indexed(code byte, index int, operands ...Code) Code {
	return binary.AppendUvarint(Op(code, operands...), uint64(index))
}

func signed(code Code, n int64) Code {
	for ; n < -0x40 || n >= 0x40; n >>= 7 {
		code = append(code, byte(n)|0x80)
	}
	return append(code, byte(n)&0x7f)
}

// I32 is a constant.
func I32(n int) Code { return signed(Code{0x41}, int64(int32(n))) }

// I64 is a constant of 64 bits.
func I64(n int64) Code { return signed(Code{0x42}, n) }

// Get reads a local. Each function has [Locals] of them, after its parameters.
func Get(local int) Code { return indexed(0x20, local) }

// Set writes a local.
func Set(local int, value Code) Code { return indexed(0x21, local, value) }

// Load reads memory.
func Load(address Code) Code { return append(Op(0x28, address), 0, 0) }

// LoadByte reads one byte of memory.
func LoadByte(address Code) Code { return append(Op(0x2d, address), 0, 0) }

// Store writes memory.
func Store(address, value Code) Code { return append(Op(0x36, address, value), 0, 0) }

// StoreByte writes one byte of memory.
func StoreByte(address, value Code) Code { return append(Op(0x3a, address, value), 0, 0) }

// Fill sets length bytes of memory.
func Fill(address, value, length Code) Code { return append(Op(0xfc, address, value, length), 11, 0) }

// Move copies length bytes of memory.
func Move(to, from, length Code) Code { return append(Op(0xfc, to, from, length), 10, 0, 0) }

// Grow adds pages to the memory, and gives its old size or -1.
func Grow(pages Code) Code { return indexed(0x40, 0, pages) }

// Add is a+b.
func Add(a, b Code) Code { return Op(0x6a, a, b) }

// Mul is a*b.
func Mul(a, b Code) Code { return Op(0x6c, a, b) }

// GrowTable adds empty slots to the first table, and gives its old size or -1.
func GrowTable(slots Code) Code { return Seq(Code{0xd0, 0x70}, slots, Code{0xfc, 15, 0}) }

// Less is a<b, with signs.
func Less(a, b Code) Code { return Op(0x48, a, b) }

// Not is 1 for 0, and 0 for all else.
func Not(a Code) Code { return Op(0x45, a) }

// Drop discards a value.
func Drop(value Code) Code { return Op(0x1a, value) }

// Trap is the instruction unreachable.
func Trap() Code { return Op(0x00) }

// If runs body unless the condition is 0.
func If(condition Code, body ...Code) Code {
	return Seq(condition, Code{0x04, 0x40}, Seq(body...), Code{0x0b})
}

// While runs body for as long as the condition is not 0.
func While(condition Code, body ...Code) Code {
	return Seq(Code{0x03, 0x40}, If(condition, Seq(body...), indexed(0x0c, 1)), Code{0x0b})
}

// Times repeats body, with a local that counts from 0.
func Times(local, count int, body ...Code) Code {
	return Seq(Set(local, I32(0)), While(Less(Get(local), I32(count)), Seq(body...), Set(local, Add(Get(local), I32(1)))))
}

// Locals is how many each function has.
const Locals = 4

// importSlots is how many imports each module has, so that a function's index is known
// before all of them are. Those that are not used are filled in.
const importSlots = 24

// A Module is one that is being written.
type Module struct {
	// Pages is the first size of its memory, less one.
	Pages int
	// Extra holds whole sections by their ids, each in place of any that would be written.
	Extra map[byte][]byte

	types, imports, functions, bodies [][]byte
	imported                          map[string]int
	data                              []byte
}

// dataAt is where constants begin. The memory below is free for the module's own use.
const dataAt = 4096

// Bytes places a constant in memory, and returns its address.
func (m *Module) Bytes(b []byte) int {
	m.data = append(m.data, b...)
	return dataAt + len(m.data) - len(b)
}

// String is the address and then the length of a constant.
func (m *Module) String(s string) Code { return Seq(I32(m.Bytes([]byte(s))), I32(len(s))) }

// signature adds a type, from letters for its parameters and results: i for 32 bits and I for 64.
func (m *Module) signature(params, results string) []byte {
	types := strings.NewReplacer("i", "\x7f", "I", "\x7e")
	m.types = append(m.types, Seq(Code{0x60}, sized([]byte(types.Replace(params))), sized([]byte(types.Replace(results)))))
	return binary.AppendUvarint(nil, uint64(len(m.types)-1))
}

// Import is a call of an imported function.
func (m *Module) Import(from, name, params, results string, args ...Code) Code {
	index, ok := m.imported[from+" "+name]
	if !ok {
		if len(m.imports) == importSlots {
			panic("assemble: too many imports")
		} else if m.imported == nil {
			m.imported = map[string]int{}
		}
		index, m.imported[from+" "+name] = len(m.imports), len(m.imports)
		m.addImport(from, name, params, results)
	}
	return Call(index, args...)
}

func (m *Module) addImport(from, name, params, results string) {
	m.imports = append(m.imports, Seq(sized([]byte(from)), sized([]byte(name)), Code{0}, m.signature(params, results)))
}

// Next returns the index that the next function will have.
func (m *Module) Next() int { return importSlots + len(m.functions) }

// Func adds a function with no result, and returns its index.
func (m *Module) Func(params string, body ...Code) int {
	m.functions = append(m.functions, m.signature(params, ""))
	m.bodies = append(m.bodies, sized(Seq(Code{1, Locals, 0x7f}, Seq(body...), Code{0x0b})))
	return m.Next() - 1
}

// Recurse calls a new function, which calls itself so many times at each level, to a depth. It has no loop.
func (m *Module) Recurse(branches, depth int) Code {
	again := Call(m.Next(), Add(Get(0), I32(-1)))
	return Call(m.Func("i", If(Get(0), slices.Repeat(again, branches))), I32(depth))
}

// Call calls a function.
func Call(function int, args ...Code) Code { return indexed(0x10, function, args...) }

// Command returns the module, with a _start that runs body.
func (m *Module) Command(body ...Code) []byte {
	start := m.Func("", body...)
	for len(m.imports) < importSlots {
		m.addImport(wasi, "sched_yield", "", "i")
	}
	sections := map[byte][]byte{
		1: List(m.types...), 2: List(m.imports...), 3: List(m.functions...), 5: List(indexed(0, m.Pages+1)),
		7:  List(Seq(sized([]byte("memory")), Code{2, 0}), Seq(sized([]byte("_start")), indexed(0, start))),
		10: List(m.bodies...), 11: List(Seq(Code{0}, I32(dataAt), Code{0x0b}, sized(m.data))),
	}
	out := []byte("\x00asm\x01\x00\x00\x00")
	for _, id := range []byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 10, 11} {
		content, ok := m.Extra[id]
		if !ok {
			content = sections[id]
		}
		if content != nil {
			out = append(append(out, id), sized(content)...)
		}
	}
	return out
}

// List is the content of most sections.
func List(items ...[]byte) []byte {
	return append(binary.AppendUvarint(nil, uint64(len(items))), slices.Concat(items...)...)
}

func sized(b []byte) Code { return append(binary.AppendUvarint(nil, uint64(len(b))), b...) }
