// Package rewrite turns an untrusted WebAssembly module into one that the host can
// stop, and whose cost in the host's memory is known before it runs.
//
// wazero's own check for a deadline is made only in loops, so a module that recurses
// escapes it, and its native code holds up the whole process's garbage collector. Here:
//
//   - The code burns fuel, and calls the host for more: see [Fuel].
//   - A long memory.fill or memory.copy is left to the host, which can stop halfway.
//   - Each table gets a maximum, since table.grow allocates on the host.
//   - ref.func becomes the read of a global, since wazero allocates at each, for good.
//   - The start function becomes an export, so that it is called like any other.
//   - Custom sections are dropped, and every count is bounded, since wazero allocates
//     by what a module claims.
//
// Only what is understood is passed on, and numbers are written afresh, so wazero cannot
// read an instruction where this package saw an operand. Types are left for wazero to check.
package rewrite

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
)

// Version changes whenever the same module would be rewritten differently.
const Version = 3

// A rewritten module imports three functions from HostModule. Yield takes nothing and returns
// its next [Fuel]. MemoryFill and MemoryCopy do what those instructions do, for over MaxBulk bytes.
const (
	HostModule = "hotcell"
	Yield      = "yield"
	MemoryFill = "fill"
	MemoryCopy = "copy"
	MaxBulk    = 1 << 20
)

// Start is the export that a module's start function becomes, if it has one.
const Start = "hotcell.start"

// The imports and the types that follow a module's own.
const (
	importYield, importFill, importCopy, addedImports = 0, 1, 2, 3
	signatureYield, signatureBulk, signatureTwoValues = 0, 1, 2
)

// The limits on a module.
const (
	MaxSize         = 64 << 20
	maxFunctionSize = 8 << 20
	maxFunctions    = 500_000
	maxTypes        = 10_000
	maxValues       = 256 // parameters, or results
	maxLocals       = 50_000
	maxAllLocals    = 10_000_000
	maxImports      = 1000
	maxExports      = 100_000
	maxGlobals      = 100_000
	maxSegments     = 100_000
	maxTables       = 16
	maxElements     = 1_000_000
	// tableGrowth is how many elements a table can gain.
	tableGrowth = 10_000
	// maxPages is one short of 4 GiB, a size that wazero's 32-bit lengths do not hold.
	maxPages = 1<<16 - 1
)

// PageSize is the unit of linear memory.
const PageSize = 64 << 10

// A Footprint is the memory that a module takes, in bytes.
type Footprint struct {
	// Initial and Maximum are the sizes of an instance's linear memory.
	Initial, Maximum int64
	// Overhead is what wazero holds for an instance's tables, globals and segments.
	Overhead int64
	// Decoded is what it holds for all instances, beside the module's bytes and native code.
	Decoded int64
}

// What wazero holds for an instance, rounded up: for a slot of a table, which it may
// have to copy, for a global, element, segment or import, and for the rest.
const slotCost, itemCost, instanceCost = 16, 96, 16 << 10

// What it holds for a module: for a local, for each value of a type, and for an entry of a section.
const localCost, valueCost, entryCost = 8, 48, 256

const (
	sectionCustom = iota
	sectionType
	sectionImport
	sectionFunction
	sectionTable
	sectionMemory
	sectionGlobal
	sectionExport
	sectionStart
	sectionElement
	sectionCode
	sectionData
	sectionDataCount
	sectionKinds
)

var (
	header       = []byte("\x00asm\x01\x00\x00\x00")
	sectionOrder = []byte{
		sectionType, sectionImport, sectionFunction, sectionTable, sectionMemory, sectionGlobal,
		sectionExport, sectionStart, sectionElement, sectionDataCount, sectionCode, sectionData,
	}
)

// ErrNotModule means that a file is something other than WebAssembly.
var ErrNotModule = errors.New("not a WebAssembly module")

// CheckHeader tells from a file's first eight bytes whether it can be a module.
func CheckHeader(start []byte) error {
	switch {
	case bytes.HasPrefix(start, header):
		return nil
	case len(start) >= len(header) && bytes.HasPrefix(start, header[:4]):
		return errors.New("it is a component, or of an unknown version: build it for WASI preview 1 (wasip1)")
	default:
		return ErrNotModule
	}
}

// A module is one that is being rewritten.
type module struct {
	Footprint
	// out holds the new sections, each a list.
	out [sectionKinds]list

	// params has the number of each type's, and widest the most parameters or results of any.
	params []int
	widest int
	// imported counts the imports, which come first among functions, and types has each other's.
	imported int
	types    []uint32
	globals  int
	// references has the global that stands for each function that ref.func names.
	references       map[uint32]uint32
	elements, locals int
}

type list struct {
	count int
	writer
}

// add counts an item, and returns where to write it.
func (l *list) add() *writer {
	l.count++
	return &l.writer
}

// Rewrite returns a module's new binary, or says why it cannot be run.
func Rewrite(binary []byte) ([]byte, Footprint, error) {
	sections, err := split(binary)
	if err != nil {
		return nil, Footprint{}, err
	}
	m := &module{references: map[uint32]uint32{}, Footprint: Footprint{Overhead: instanceCost}}
	steps := [sectionKinds]func(*reader){
		sectionType: m.readTypes, sectionImport: m.readImports, sectionFunction: m.readFunctions,
		sectionTable: m.readTables, sectionMemory: m.readMemories, sectionGlobal: m.readGlobals,
		sectionExport: m.readExports, sectionStart: m.readStart, sectionElement: m.readElements,
		sectionDataCount: m.readDataCount, sectionCode: m.readCode, sectionData: m.readData,
	}
	for _, id := range sectionOrder {
		r := &reader{rest: sections[id]}
		if r.rest == nil && (id == sectionStart || id == sectionDataCount) {
			continue
		} else if r.rest == nil {
			r.rest = []byte{0} // an empty list, which may be added to
		}
		if steps[id](r); r.done() != nil {
			return nil, Footprint{}, r.err
		}
	}
	m.Overhead += itemCost * int64(m.elements+m.out[sectionGlobal].count+m.out[sectionImport].count+m.out[sectionElement].count+m.out[sectionData].count)
	m.Decoded += localCost*int64(m.locals) + itemCost*int64(m.elements)

	out := writer(slices.Clone(header))
	for _, id := range sectionOrder {
		if section := m.out[id]; section.count > 0 || id == sectionDataCount && sections[id] != nil {
			m.Decoded += entryCost * int64(section.count)
			var count writer
			count.unsigned(uint32(section.count))
			out.op(id, uint32(len(count)+len(section.writer)))
			out.bytes(count...)
			out.bytes(section.writer...)
		}
	}
	return out, m.Footprint, nil
}

// split returns the content of each section but the custom ones.
func split(binary []byte) (sections [sectionKinds][]byte, err error) {
	if err := CheckHeader(binary); err != nil {
		return sections, err
	} else if len(binary) > MaxSize {
		return sections, fmt.Errorf("it is over %d MiB", MaxSize>>20)
	}
	r, last := &reader{rest: binary[len(header):]}, -1
	for len(r.rest) > 0 {
		id, content := r.byte(), r.sized()
		switch position := slices.Index(sectionOrder, id); {
		case id == sectionCustom:
		case position < 0:
			r.unsupported(fmt.Sprint("section ", id))
		case position <= last:
			r.fail("it is malformed: section %d is out of order", id)
		default:
			sections[id], last = content, position
		}
	}
	return sections, r.err
}
