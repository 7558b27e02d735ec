package rewrite

import (
	"encoding/binary"
	"fmt"
)

// A reader takes apart a stretch of a module. Its first error empties it and stands,
// so a caller need only check that the loop which it is in ends.
type reader struct {
	rest []byte
	err  error
}

func (r *reader) fail(format string, args ...any) {
	if r.rest = nil; r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

// done fails unless all has been read.
func (r *reader) done() error {
	if len(r.rest) > 0 {
		r.fail("it is malformed: a section or function is longer than its content")
	}
	return r.err
}

func (r *reader) bytes(n uint32) []byte {
	if uint64(n) > uint64(len(r.rest)) {
		r.fail("it is cut short")
		return nil
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) byte() byte {
	if b := r.bytes(1); b != nil {
		return b[0]
	}
	return 0
}

// sized reads a length and that many bytes.
func (r *reader) sized() []byte { return r.bytes(r.unsigned()) }

// unsigned reads a number of 32 bits in LEB128.
func (r *reader) unsigned() uint32 {
	value, n := binary.Uvarint(r.rest)
	if n <= 0 || n > 5 || value>>32 != 0 {
		r.fail("it is cut short, or a number in it is malformed")
		return 0
	}
	r.rest = r.rest[n:]
	return uint32(value)
}

// signed reads a number of up to 64 bits in LEB128.
func (r *reader) signed(bits uint) (value int64) {
	for shift := uint(0); shift < bits; shift += 7 {
		b := r.byte()
		if value |= int64(b&0x7f) << shift; b&0x80 != 0 {
			continue
		}
		if b&0x40 != 0 {
			value |= -1 << (shift + 7)
		}
		if sign := value >> (bits - 1); (sign == 0 || sign == -1) && (shift < 63 || b == 0 || b == 0x7f) {
			return value
		}
		break
	}
	r.fail("a number in it is malformed")
	return 0
}

// count reads the length of a list of things, each of which takes a byte or more.
func (r *reader) count(most int, things string) int {
	switch n := int64(r.unsigned()); {
	case n > int64(most):
		r.fail("it has %d %s, and the most is %d", n, things, most)
	case n > int64(len(r.rest)):
		r.fail("it is cut short")
	default:
		return int(n)
	}
	return 0
}

// index reads a reference to one of so many things.
func (r *reader) index(count int, thing string) uint32 {
	i := r.unsigned()
	if int64(i) >= int64(count) {
		r.fail("it is malformed: there is no %s %d", thing, i)
		return 0
	}
	return i
}

// The types of values.
const (
	typeI32       = 0x7f
	typeV128      = 0x7b
	typeFuncref   = 0x70
	typeExternref = 0x6f
	// typeNone is that of a block which takes and leaves nothing.
	typeNone = 0x40
)

func isReference(t byte) bool { return t == typeFuncref || t == typeExternref }

func isValue(t byte) bool { return typeV128 <= t && t <= typeI32 || isReference(t) }

func (r *reader) valueType() byte {
	t := r.byte()
	if !isValue(t) {
		r.unsupported(fmt.Sprintf("type %#x", t))
	}
	return t
}

func (r *reader) referenceType() byte {
	t := r.byte()
	if !isReference(t) {
		r.unsupported(fmt.Sprintf("reference type %#x", t))
	}
	return t
}

func (r *reader) unsupported(what string) {
	r.fail("it uses %s, which is not in WebAssembly 2.0: build it without threads, exceptions, tail calls and garbage collection", what)
}

// A writer puts a module together. It writes each number in the fewest bytes.
type writer []byte

func (w *writer) bytes(b ...byte) { *w = append(*w, b...) }

func (w *writer) unsigned(n uint32) { *w = binary.AppendUvarint(*w, uint64(n)) }

func (w *writer) signed(n int64) {
	for ; n < -0x40 || n >= 0x40; n >>= 7 {
		w.bytes(byte(n) | 0x80)
	}
	w.bytes(byte(n) & 0x7f)
}

func (w *writer) sized(b []byte) {
	w.unsigned(uint32(len(b)))
	w.bytes(b...)
}

// op writes an instruction that has one index.
func (w *writer) op(code byte, index uint32) {
	w.bytes(code)
	w.unsigned(index)
}
