package rewrite

import "fmt"

const functionType = 0x60

// The kinds of import and export.
const (
	kindFunction = iota
	kindTable
	kindMemory
	kindGlobal
)

// readTypes adds three after the module's own.
func (m *module) readTypes(r *reader) {
	for range r.count(maxTypes, "types") {
		if form := r.byte(); form != functionType {
			r.unsupported(fmt.Sprintf("type %#x", form))
		}
		w := m.out[sectionType].add()
		w.bytes(functionType)
		params, results := copyTypes(r, w, "parameters to a function"), copyTypes(r, w, "results of a function")
		m.params, m.widest = append(m.params, params), max(m.widest, params, results)
		m.Decoded += valueCost * int64(params+results)
	}
	m.out[sectionType].add().bytes(functionType, 0, 1, typeI32)
	m.out[sectionType].add().bytes(functionType, 3, typeI32, typeI32, typeI32, 0)
	m.out[sectionType].add().bytes(functionType, 2, typeI32, typeI32, 0)
}

func copyTypes(r *reader, w *writer, things string) int {
	count := r.count(maxValues, things)
	w.unsigned(uint32(count))
	for range count {
		w.bytes(r.valueType())
	}
	return count
}

// readImports adds the host's after the module's own, which moves each other function up.
func (m *module) readImports(r *reader) {
	add := func(from, name []byte, signature uint32) {
		w := m.out[sectionImport].add()
		w.sized(from)
		w.sized(name)
		w.op(kindFunction, signature)
	}
	m.imported = r.count(maxImports, "imports")
	for range m.imported {
		from, name := r.sized(), r.sized()
		if r.byte() != kindFunction || string(from) == HostModule {
			r.fail("it imports %.64q from %.64q, which is not a function of WASI: build it for wasip1, without threads or dynamic linking", name, from)
		}
		add(from, name, r.index(len(m.params), "type"))
	}
	add([]byte(HostModule), []byte(Yield), uint32(len(m.params)+signatureYield))
	add([]byte(HostModule), []byte(MemoryFill), uint32(len(m.params)+signatureBulk))
	add([]byte(HostModule), []byte(MemoryCopy), uint32(len(m.params)+signatureBulk))
}

// function reads the index of a function, and returns its new one.
func (m *module) function(r *reader) uint32 {
	i := r.index(m.imported+len(m.types), "function")
	if int(i) >= m.imported {
		i += addedImports
	}
	return i
}

func (m *module) readFunctions(r *reader) {
	for range r.count(maxFunctions, "functions") {
		signature := r.index(len(m.params), "type")
		m.types = append(m.types, signature)
		m.out[sectionFunction].add().unsigned(signature)
	}
}

// copyLimits gives a table or a memory a maximum of at most ceiling(initial).
func copyLimits(r *reader, w *writer, ceiling func(initial uint32) uint32) (initial, maximum uint32) {
	flags := r.byte()
	if flags > 1 {
		r.unsupported("a shared or 64-bit memory or table")
	}
	initial = r.unsigned()
	if maximum = ceiling(initial); flags == 1 {
		maximum = min(maximum, r.unsigned())
	}
	if initial > maximum {
		r.fail("a table or memory in it starts at a size of %d, and the most is %d", initial, maximum)
	}
	w.op(1, initial)
	w.unsigned(maximum)
	return initial, maximum
}

func (m *module) readTables(r *reader) {
	for range r.count(maxTables, "tables") {
		w := m.out[sectionTable].add()
		w.bytes(r.referenceType())
		_, maximum := copyLimits(r, w, func(initial uint32) uint32 { return min(initial, maxElements) + tableGrowth })
		m.Overhead += slotCost * int64(maximum)
	}
}

func (m *module) readMemories(r *reader) {
	for range r.count(1, "memories") {
		initial, maximum := copyLimits(r, m.out[sectionMemory].add(), func(uint32) uint32 { return maxPages })
		m.Initial, m.Maximum = int64(initial)*PageSize, int64(maximum)*PageSize
	}
}

// readGlobals adds the fuel and a spare after the module's own, which are all that it can name.
func (m *module) readGlobals(r *reader) {
	m.globals = r.count(maxGlobals, "globals")
	for range m.globals {
		w := m.out[sectionGlobal].add()
		w.bytes(r.valueType(), byte(r.index(2, "kind of global")))
		m.copyConstant(r, w)
	}
	for range 2 {
		w := m.out[sectionGlobal].add()
		w.bytes(typeI32, 1, opI32Const)
		w.signed(Fuel)
		w.bytes(opEnd)
	}
}

// copyConstant copies an initializer. With no imported globals, that is one instruction.
func (m *module) copyConstant(r *reader, w *writer) {
	switch op := r.byte(); {
	case op == opRefFunc:
		w.op(op, m.function(r))
	case op == opVector && r.unsigned() == vectorConst:
		w.op(op, vectorConst)
		w.bytes(r.bytes(16)...)
	case !copyLiteral(r, w, op):
		r.unsupported("a computed initializer")
	}
	if r.byte() != opEnd {
		r.unsupported("a computed initializer")
	}
	w.bytes(opEnd)
}

func (m *module) readExports(r *reader) {
	for range r.count(maxExports, "exports") {
		w, name := m.out[sectionExport].add(), r.sized()
		w.sized(name)
		switch kind := r.byte(); {
		case string(name) == Start:
			r.fail("it exports %s, a name that hotcell keeps for itself", Start)
		case kind == kindFunction:
			w.op(kind, m.function(r))
		case kind == kindGlobal:
			w.op(kind, r.index(m.globals, "global"))
		case kind == kindTable || kind == kindMemory:
			w.op(kind, r.unsigned())
		default:
			r.unsupported(fmt.Sprint("an export of kind ", kind))
		}
	}
}

func (m *module) readStart(r *reader) {
	w := m.out[sectionExport].add()
	w.sized([]byte(Start))
	w.op(kindFunction, m.function(r))
}

// The bits of a segment's flags.
const (
	segmentPassive = 1 << iota
	segmentIndexed
	segmentExpressions
)

// copyPlacement copies a segment's flags and, if it is active, where it goes.
func (m *module) copyPlacement(r *reader, w *writer, kinds int) (flags uint32) {
	flags = r.index(kinds, "kind of segment")
	if w.unsigned(flags); flags&segmentPassive != 0 {
		return flags
	}
	if flags&segmentIndexed != 0 {
		w.unsigned(r.unsigned())
	}
	m.copyConstant(r, w)
	return flags
}

func (m *module) readElements(r *reader) {
	for range r.count(maxSegments, "element segments") {
		w := m.out[sectionElement].add()
		flags := m.copyPlacement(r, w, 8)
		if typed := flags&(segmentPassive|segmentIndexed) != 0; typed && flags&segmentExpressions != 0 {
			w.bytes(r.referenceType())
		} else if typed {
			w.unsigned(r.index(1, "kind of element"))
		}
		count := r.count(maxElements, "elements")
		if m.elements += count; m.elements > maxElements {
			r.fail("it has over %d elements", maxElements)
		}
		w.unsigned(uint32(count))
		for range count {
			if flags&segmentExpressions != 0 {
				m.copyConstant(r, w)
			} else {
				w.unsigned(m.function(r))
			}
		}
	}
}

func (m *module) readDataCount(r *reader) {
	m.out[sectionDataCount].count = int(r.index(maxSegments+1, "data segment"))
}

func (m *module) readData(r *reader) {
	for range r.count(maxSegments, "data segments") {
		w := m.out[sectionData].add()
		m.copyPlacement(r, w, 3)
		w.sized(r.sized())
	}
}
