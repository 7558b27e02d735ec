package rewrite

import "slices"

// Fuel is how much a module burns between two calls of [Yield].
//
// A unit is burnt at the start of each function and of each turn of a loop, and wherever
// else some path would otherwise do more than unitWork. A function that has called another also
// burns as it returns, or a stack of millions of frames would unwind for nothing. So, whatever
// the module, the work between two yields is bounded. One instruction can copy a whole segment.
const Fuel = 1 << 15

const (
	// unitWork is in plain instructions.
	unitWork = 256
	// unitLengthBits makes a unit of each 64 bytes or elements that are filled or copied.
	unitLengthBits = 6
	// movesPerWork is how many values a branch or call may move, for the work of an instruction.
	movesPerWork = 16
)

// A meter follows the most work that any path has done since fuel was last burnt.
// Control flow is structured, and each way back burns, so one pass finds that.
type meter struct {
	work   int
	labels []label
	// transfer is the work of a branch or call in this function, which may move every local.
	transfer int
	// called is set once a call has been seen, and leaving by an instruction that may return.
	called, leaving bool
}

// A label is a construct that has begun and not ended.
type label struct {
	op byte
	// skipping is the work of the path that does not enter an if, and
	// arriving the most of those that branch to the end.
	skipping, arriving int
}

func (b *body) begin(locals int) {
	b.meter = meter{labels: append(b.labels[:0], label{op: opBlock}), transfer: (locals + b.widest) / movesPerWork}
	b.work = b.transfer
	b.burn()
}

// step comes before each instruction.
func (b *body) step() {
	if b.work >= unitWork {
		b.burn()
	}
	b.work++
}

func (b *body) open(op byte) {
	l := label{op: op}
	switch op {
	case opLoop:
		b.work = b.transfer
		b.burn()
	case opIf:
		l.skipping = b.work
	}
	b.labels = append(b.labels, l)
}

func (m *meter) branch(depth int) {
	m.leaving = m.leaving || depth == len(m.labels)-1
	if l := &m.labels[len(m.labels)-1-depth]; l.op != opLoop {
		l.arriving = max(l.arriving, m.work)
	}
}

func (b *body) otherwise() {
	l := &b.labels[len(b.labels)-1]
	if l.op != opIf {
		b.r.fail("it is malformed: an else has no if")
	}
	l.op, l.arriving, l.skipping, b.work = opElse, max(l.arriving, b.work), 0, l.skipping
}

func (m *meter) close() {
	l := m.labels[len(m.labels)-1]
	m.work, m.labels = max(m.work, l.skipping, l.arriving), m.labels[:len(m.labels)-1]
	m.leaving = len(m.labels) == 0
}

// burnIfLeaving comes after each instruction of control, and puts a burn before one that may return.
func (b *body) burnIfLeaving(start int) {
	if b.leaving && b.called {
		instruction := slices.Clone(b.w[start:])
		b.w = b.w[:start]
		b.burn()
		b.w.bytes(instruction...)
	}
	b.leaving = false
}

// The globals that follow the module's own.
func (m *module) fuelGlobal() uint32  { return uint32(m.globals) }
func (m *module) spareGlobal() uint32 { return uint32(m.globals) + 1 }

// burn writes code that pays for the work so far. It leaves the stack as it was.
func (b *body) burn() {
	b.w.op(opGlobalGet, b.fuelGlobal())
	b.w.bytes(opI32Const)
	b.w.signed(int64(max(b.work/unitWork, 1)))
	b.subtractAndYield()
	b.work = 0
}

// burnByLength writes code that pays for the length at the top of the stack, and leaves it there.
func (b *body) burnByLength() {
	b.w.op(opGlobalSet, b.spareGlobal())
	b.w.op(opGlobalGet, b.spareGlobal())
	b.w.op(opGlobalGet, b.fuelGlobal())
	b.w.op(opGlobalGet, b.spareGlobal())
	b.w.bytes(opI32Const, unitLengthBits, opI32ShrU)
	b.subtractAndYield()
}

// divertIfLong begins an if that hands three operands to an import, should the last be over
// MaxBulk. It leaves them in the else, which the caller ends.
func (b *body) divertIfLong(to int) {
	b.w.op(opGlobalSet, b.spareGlobal())
	b.w.op(opGlobalGet, b.spareGlobal())
	b.w.bytes(opI32Const)
	b.w.signed(MaxBulk)
	b.w.bytes(opI32GtU, opIf)
	b.w.signed(int64(len(b.params) + signatureTwoValues))
	b.w.op(opGlobalGet, b.spareGlobal())
	b.w.op(opCall, uint32(b.imported+to))
	b.w.bytes(opElse)
	b.w.op(opGlobalGet, b.spareGlobal())
	b.burnByLength()
	b.work += b.transfer
}

// subtractAndYield takes the fuel and an amount from the stack. The fuel is not
// negative and the amount is at most 2^26, so their difference cannot wrap.
func (b *body) subtractAndYield() {
	b.w.bytes(opI32Sub)
	b.w.op(opGlobalSet, b.fuelGlobal())
	b.w.op(opGlobalGet, b.fuelGlobal())
	b.w.bytes(opI32Const, 0, opI32LtS, opIf, typeNone)
	b.w.op(opCall, uint32(b.imported+importYield))
	b.w.op(opGlobalSet, b.fuelGlobal())
	b.w.bytes(opEnd)
}
