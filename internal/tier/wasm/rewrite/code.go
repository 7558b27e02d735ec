package rewrite

import "fmt"

// The instructions that have operands in the code, or bear on its flow.
const (
	opUnreachable  = 0x00
	opNop          = 0x01
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opElse         = 0x05
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opReturn       = 0x0f
	opCall         = 0x10
	opCallIndirect = 0x11
	opDrop         = 0x1a
	opSelect       = 0x1b
	opSelectTyped  = 0x1c
	opLocalGet     = 0x20
	opLocalTee     = 0x22
	opGlobalGet    = 0x23
	opGlobalSet    = 0x24
	opTableGet     = 0x25
	opTableSet     = 0x26
	opFirstAccess  = 0x28
	opLastAccess   = 0x3e
	opMemorySize   = 0x3f
	opMemoryGrow   = 0x40
	opI32Const     = 0x41
	opI64Const     = 0x42
	opF32Const     = 0x43
	opF64Const     = 0x44
	opFirstNumeric = 0x45
	opI32LtS       = 0x48
	opI32GtU       = 0x4b
	opI32Sub       = 0x6b
	opI32ShrU      = 0x76
	opLastNumeric  = 0xc4
	opRefNull      = 0xd0
	opRefIsNull    = 0xd1
	opRefFunc      = 0xd2
	opMisc         = 0xfc
	opVector       = 0xfd
)

// Those that follow opMisc.
const (
	miscMemoryInit = 8 + iota
	miscDataDrop
	miscMemoryCopy
	miscMemoryFill
	miscTableInit
	miscElemDrop
	miscTableCopy
	miscTableGrow
	miscTableSize
	miscTableFill
)

// Those that follow opVector.
const (
	vectorLastAccess      = 11
	vectorConst           = 12
	vectorShuffle         = 13
	vectorFirstLane       = 21
	vectorLastLane        = 34
	vectorFirstLaneAccess = 84
	vectorLastLaneAccess  = 91
	vectorLoad32Zero      = 92
	vectorLoad64Zero      = 93
	vectorLast            = 255
)

// A body is a function that is being rewritten.
type body struct {
	*module
	r *reader
	w writer
	meter
}

func (m *module) readCode(r *reader) {
	if r.count(maxFunctions, "functions") != len(m.types) {
		r.fail("it is malformed: its functions and their code differ in number")
	}
	b := &body{module: m}
	for i := 0; i < len(m.types) && r.err == nil; i++ {
		b.r, b.w = &reader{rest: r.sized()}, b.w[:0]
		if len(b.r.rest) > maxFunctionSize {
			r.fail("a function in it is over %d MiB", maxFunctionSize>>20)
			return
		}
		for b.begin(m.params[m.types[i]] + b.copyLocals()); len(b.labels) > 0 && b.r.err == nil; {
			b.step()
			b.copyInstruction(b.r.byte())
		}
		if err := b.r.done(); err != nil {
			r.fail("%w", err)
		}
		m.out[sectionCode].add().sized(b.w)
	}
}

func (b *body) copyLocals() (count int) {
	groups := b.r.count(maxLocals, "groups of locals in a function")
	b.w.unsigned(uint32(groups))
	for range groups {
		n := min(b.r.unsigned(), maxLocals+1)
		if count, b.locals = count+int(n), b.locals+int(n); count > maxLocals || b.locals > maxAllLocals {
			b.r.fail("it has over %d locals in a function, or %d in all", maxLocals, maxAllLocals)
		}
		b.w.unsigned(n)
		b.w.bytes(b.r.valueType())
	}
	return count
}

func (b *body) copyInstruction(op byte) {
	r, w := b.r, &b.w
	switch {
	case op == opNop, op == opDrop, op == opSelect, op == opRefIsNull, opFirstNumeric <= op && op <= opLastNumeric:
		w.bytes(op)
	case opLocalGet <= op && op <= opLocalTee, op == opTableGet, op == opTableSet:
		w.op(op, r.unsigned())
	case op == opGlobalGet, op == opGlobalSet:
		w.op(op, r.index(b.globals, "global"))
	case opFirstAccess <= op && op <= opLastAccess:
		w.bytes(op)
		b.copyAddress()
	case op == opMemorySize, op == opMemoryGrow:
		w.op(op, r.index(1, "memory"))
	case op == opSelectTyped:
		if r.unsigned() != 1 {
			r.fail("it is malformed: a select has other than one type")
		}
		w.bytes(op, 1, r.valueType())
	case op == opRefFunc:
		w.op(opGlobalGet, b.reference(b.function(r)))
	case op == opMisc:
		b.copyMisc(r.unsigned())
	case op == opVector:
		b.copyVector(r.unsigned())
	case !copyLiteral(r, w, op):
		b.copyControl(op)
	}
}

// copyLiteral reports whether op is one, of any type but a vector.
func copyLiteral(r *reader, w *writer, op byte) bool {
	switch op {
	case opI32Const:
		w.bytes(op)
		w.signed(r.signed(32))
	case opI64Const:
		w.bytes(op)
		w.signed(r.signed(64))
	case opF32Const:
		w.bytes(op)
		w.bytes(r.bytes(4)...)
	case opF64Const:
		w.bytes(op)
		w.bytes(r.bytes(8)...)
	case opRefNull:
		w.bytes(op, r.referenceType())
	default:
		return false
	}
	return true
}

func (b *body) copyControl(op byte) {
	r, w := b.r, &b.w
	defer b.burnIfLeaving(len(b.w))
	w.bytes(op)
	b.work += b.transfer
	switch op {
	case opBlock, opLoop, opIf:
		if len(r.rest) > 0 && (r.rest[0] == typeNone || isValue(r.rest[0])) {
			w.bytes(r.byte())
		} else if index := r.signed(33); index >= 0 && index < int64(len(b.params)) {
			w.signed(index)
		} else {
			r.unsupported(fmt.Sprint("a block of type ", index))
		}
		b.open(op)
	case opElse:
		b.otherwise()
	case opEnd:
		b.close()
	case opBr:
		b.copyLabel()
		b.work = 0
	case opBrIf:
		b.copyLabel()
	case opBrTable:
		count := r.count(maxFunctionSize, "branches")
		w.unsigned(uint32(count))
		for range count + 1 {
			b.copyLabel()
		}
		b.work = 0
	case opUnreachable, opReturn:
		b.work, b.leaving = 0, op == opReturn
	case opCall:
		b.called = true
		w.unsigned(b.function(r))
	case opCallIndirect:
		b.called = true
		w.unsigned(r.index(len(b.params), "type"))
		w.unsigned(r.unsigned())
	default:
		r.unsupported(fmt.Sprintf("instruction %#x", op))
	}
}

func (b *body) copyLabel() {
	depth := b.r.index(len(b.labels), "label")
	b.w.unsigned(depth)
	b.branch(int(depth))
}

// copyAddress copies the alignment and offset of an access to memory.
func (b *body) copyAddress() {
	b.w.unsigned(b.r.index(5, "alignment"))
	b.w.unsigned(b.r.unsigned())
}

func (b *body) copyMisc(op uint32) {
	indexes := 0
	switch op {
	case miscMemoryCopy:
		indexes = 2
		b.divertIfLong(importCopy)
		defer b.w.bytes(opEnd)
	case miscMemoryFill:
		indexes = 1
		b.divertIfLong(importFill)
		defer b.w.bytes(opEnd)
	case miscMemoryInit, miscTableInit, miscTableCopy:
		indexes = 2
		b.burnByLength()
	case miscTableFill, miscTableGrow:
		indexes = 1
		b.burnByLength()
	case miscDataDrop, miscElemDrop, miscTableSize:
		indexes = 1
	default:
		if op > miscTableFill {
			b.r.unsupported(fmt.Sprintf("instruction %#x %d", opMisc, op))
		}
	}
	b.w.op(opMisc, op)
	for range indexes {
		b.w.unsigned(b.r.unsigned())
	}
}

func (b *body) copyVector(op uint32) {
	b.w.op(opVector, op)
	switch {
	case op <= vectorLastAccess, op == vectorLoad32Zero, op == vectorLoad64Zero:
		b.copyAddress()
	case op == vectorConst, op == vectorShuffle:
		b.w.bytes(b.r.bytes(16)...)
	case vectorFirstLane <= op && op <= vectorLastLane:
		b.w.bytes(b.r.byte())
	case vectorFirstLaneAccess <= op && op <= vectorLastLaneAccess:
		b.copyAddress()
		b.w.bytes(b.r.byte())
	case op > vectorLast:
		b.r.unsupported(fmt.Sprintf("instruction %#x %d", opVector, op))
	}
}

// reference returns a global that holds a reference to a function, by its new index.
func (m *module) reference(function uint32) uint32 {
	global, ok := m.references[function]
	if !ok {
		global = uint32(m.out[sectionGlobal].count)
		w := m.out[sectionGlobal].add()
		w.bytes(typeFuncref, 0)
		w.op(opRefFunc, function)
		w.bytes(opEnd)
		m.references[function] = global
	}
	return global
}
