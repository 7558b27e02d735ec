package rewrite

import (
	"context"
	"encoding/binary"
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	. "github.com/hotcell-sandbox/hotcell/internal/tier/wasm/assemble" //nolint:revive // It is a notation.
)

func interpreter(t testing.TB) wazero.Runtime {
	r := wazero.NewRuntimeWithConfig(t.Context(), wazero.NewRuntimeConfigInterpreter())
	t.Cleanup(func() { _ = r.Close(context.Background()) })
	return r
}

// instantiate rewrites a module, and counts its yields. It is given so much fuel at each.
func instantiate(t *testing.T, r wazero.Runtime, module []byte, fuel int32) (_ api.Module, yields *int) {
	t.Helper()
	rewritten, _, err := Rewrite(module)
	if err != nil {
		t.Fatal(err)
	}
	yields = new(int)
	wasi_snapshot_preview1.MustInstantiate(t.Context(), r)
	host := r.NewHostModuleBuilder(HostModule).NewFunctionBuilder().WithFunc(func() int32 { *yields++; return fuel }).Export(Yield)
	for _, name := range []string{MemoryFill, MemoryCopy} {
		host.NewFunctionBuilder().WithFunc(func(_, _, _ int32) { t.Errorf("a short %s was left to the host", name) }).Export(name)
	}
	if _, err := host.Instantiate(t.Context()); err != nil {
		t.Fatal(err)
	}
	instance, err := r.InstantiateWithConfig(t.Context(), rewritten, wazero.NewModuleConfig().WithStartFunctions())
	if err != nil {
		t.Fatal(err)
	}
	return instance, yields
}

func call(t *testing.T, instance api.Module, name string) {
	t.Helper()
	if _, err := instance.ExportedFunction(name).Call(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func word(instance api.Module, address uint32) int32 {
	value, _ := instance.Memory().ReadUint32Le(address)
	return int32(value)
}

func number(n uint32) Code { return binary.AppendUvarint(nil, uint64(n)) }

func TestEveryKindOfWorkBurnsFuel(t *testing.T) {
	const units = 200
	plain := slices.Repeat(Code{opNop}, unitWork/4)
	// Each stretch is short, and ends in a branch over whatever follows it.
	skipping := Seq(Code{opBlock, typeNone}, plain, Code{opBr, 0}, plain, plain, plain, plain, Code{opEnd})
	for name, work := range map[string]func(*Module) Code{
		"a loop":        func(*Module) Code { return Times(0, units) },
		"a recursion":   func(m *Module) Code { return m.Recurse(2, 7) },
		"straight code": func(*Module) Code { return slices.Repeat(plain, 4*(units+1)) },
		"branches":      func(*Module) Code { return slices.Repeat(skipping, 4*(units+1)) },
		"ifs not entered": func(*Module) Code {
			return slices.Repeat(Seq(plain, If(I32(0), Trap())), 4*(units+1))
		},
		"elses": func(*Module) Code {
			return slices.Repeat(Seq(plain, I32(0), Code{opIf, typeNone, opUnreachable, opElse, opEnd}), 4*(units+1))
		},
		"fills": func(*Module) Code { return slices.Repeat(Fill(I32(0), I32(0), I32(1<<unitLengthBits)), units) },
	} {
		t.Run(name, func(t *testing.T) {
			// Once its first fuel is gone it is given none, and so yields for each unit.
			m, drain := new(Module), slices.Repeat(Fill(I32(0), I32(0), I32(PageSize)), Fuel<<unitLengthBits/PageSize)
			instance, yields := instantiate(t, interpreter(t), m.Command(drain, work(m)), 0)
			if call(t, instance, "_start"); *yields < units {
				t.Errorf("it yielded %d times for %d units of work", *yields, units)
			}
		})
	}
}

func TestUnwindingBurnsFuel(t *testing.T) {
	const depth = 200
	for name, leave := range map[string]Code{
		"its end": nil, "return": {opReturn}, "br": {opBr, 0}, "br_if": Seq(I32(1), Code{opBrIf, 0}),
		"br_table": Seq(Code{opBlock, typeNone}, I32(0), Code{opBrTable, 1, 1, 0, opEnd}),
	} {
		m, drain := new(Module), slices.Repeat(Fill(I32(0), I32(0), I32(PageSize)), Fuel<<unitLengthBits/PageSize)
		// The fuel runs out at the bottom, so each yield is on the way up.
		bottom := m.Func("", drain)
		down := m.Func("i", If(Not(Get(0)), Call(bottom)), If(Get(0), Call(m.Next(), Add(Get(0), I32(-1)))), leave)
		instance, yields := instantiate(t, interpreter(t), m.Command(Call(down, I32(depth))), 0)
		if call(t, instance, "_start"); *yields < depth {
			t.Errorf("by %s, %d frames returned with %d yields", name, depth, *yields)
		}
	}
}

func TestFunctionsKeepTheirMeaning(t *testing.T) {
	m := new(Module)
	mark := func(n int) Code { return number(uint32(m.Func("", Store(I32(4*n), I32(n))))) }
	start, listed, expressed, global, referenced := mark(1), mark(2), mark(3), mark(4), mark(5)
	// The first type is that of a function with no parameters.
	indirect := func(slot int) Code { return Seq(I32(slot), Code{opCallIndirect, 0, 0}) }
	m.Extra = map[byte][]byte{
		sectionTable:  List(Code{typeFuncref, 0, 4}),
		sectionGlobal: List(Seq(Code{typeFuncref, 0, opRefFunc}, global, Code{opEnd})),
		sectionStart:  start,
		sectionElement: List(Seq(Code{0}, I32(0), Code{opEnd, 1}, listed), Seq(Code{4}, I32(1), Code{opEnd, 1, opRefFunc}, expressed, Code{opEnd}),
			Seq(Code{3, 0, 1}, referenced)),
	}
	instance, _ := instantiate(t, interpreter(t), m.Command(
		I32(2), Code{opGlobalGet, 0, opTableSet, 0}, I32(3), Code{opRefFunc}, referenced, Code{opTableSet, 0},
		indirect(0), indirect(1), indirect(2), indirect(3)), Fuel)
	if word(instance, 4) != 0 {
		t.Error("the start function ran before it was called")
	}
	call(t, instance, Start)
	call(t, instance, "_start")
	for n := range uint32(6) {
		if got := word(instance, 4*n); got != int32(n) {
			t.Errorf("function %d left %d", n, got)
		}
	}
}

func TestTablesGrowOnlySoFar(t *testing.T) {
	m := &Module{Extra: map[byte][]byte{sectionTable: List(Seq(Code{typeFuncref, 1, 5}, number(math.MaxUint32)))}}
	module := m.Command(Store(I32(0), GrowTable(I32(tableGrowth))), Store(I32(4), GrowTable(I32(1))))
	instance, _ := instantiate(t, interpreter(t), module, Fuel)
	if call(t, instance, "_start"); word(instance, 0) != 5 || word(instance, 4) != -1 {
		t.Errorf("table.grow gave %d and then %d", word(instance, 0), word(instance, 4))
	}
	if _, footprint, _ := Rewrite(module); footprint.Overhead < 8*tableGrowth || footprint.Initial != PageSize || footprint.Maximum >= 1<<32 {
		t.Errorf("its footprint is %+v", footprint)
	}
}

func TestReferencesAllocateNothing(t *testing.T) {
	const count = 200_000
	m := new(Module)
	function := number(uint32(m.Func("")))
	m.Extra = map[byte][]byte{sectionElement: List(Seq(Code{3, 0, 1}, function))}
	r := wazero.NewRuntime(t.Context())
	defer r.Close(t.Context())
	instance, _ := instantiate(t, r, m.Command(Times(0, count, Drop(Seq(Code{opRefFunc}, function)))), Fuel)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	call(t, instance, "_start")
	if runtime.ReadMemStats(&after); after.Mallocs-before.Mallocs > count/10 {
		t.Errorf("the host allocated %d times", after.Mallocs-before.Mallocs)
	}
}

func withSection(id byte, content ...Code) []byte {
	return (&Module{Extra: map[byte][]byte{id: Seq(content...)}}).Command()
}

func withCode(body ...Code) []byte { return new(Module).Command(body...) }

// refusals has modules, by a part of what must be said of each.
func refusals() map[string][][]byte {
	huge := number(math.MaxUint32)
	return map[string][][]byte{
		"not a WebAssembly module": {nil, []byte("#!/bin/sh\n"), []byte("\x7fELF\x02\x01\x01\x00")},
		"component":                {[]byte("\x00asm\x0d\x00\x01\x00")},
		"cut short":                {withCode()[:40], withSection(sectionData, Code{1, 1}, huge), withSection(sectionExport, Code{100})},
		"out of order":             {append(withCode(), sectionType, 1, 0)},
		"longer than its content":  {withCode(Code{opEnd})},
		"the most is": {
			withSection(sectionType, huge), withSection(sectionFunction, huge), withSection(sectionTable, Code{1, typeFuncref, 0}, huge),
			withSection(sectionMemory, Code{1, 0}, number(1<<16)), withSection(sectionElement, Code{1, 1, 0}, huge), withCode(Code{opBrTable}, huge),
		},
		"locals": {withSection(sectionCode, Code{1, 8, 1}, huge, Code{typeI32, opEnd})},
		// The first after the module's own is the fuel.
		"no global 0":            {withCode(I32(1), Code{opGlobalSet, 0}), withSection(sectionExport, Code{1, 1, 'g', kindGlobal, 0})},
		"no label":               {withCode(Code{opBr, 1})},
		"no function":            {withCode(Call(1000))},
		"else has no if":         {withCode(Code{opElse})},
		"not a function of WASI": {withSection(sectionImport, Code{1, 1, 'm', 1, 'm', kindMemory, 0, 1}), withSection(sectionImport, Code("\x01\x07hotcell\x01y\x00\x00"))},
		"keeps for itself":       {withSection(sectionExport, Code("\x01\x0d"+Start+"\x00\x00"))},
		"number in it":           {withCode(Code{opI32Const, 0xff, 0xff, 0xff, 0xff, 0x0f}), withCode(Code{opLocalGet, 0x80, 0x80, 0x80, 0x80, 0x80, 0})},
		"not in WebAssembly 2.0": {
			withCode(Code{0x12, 0}), withCode(Code{0x1f, typeNone, 0, opEnd}), withCode(Code{0xfe, 3, 0}), withCode(Code{opVector}, number(256)),
			withSection(sectionMemory, Code{1, 3, 1, 1}), withSection(sectionGlobal, Code{1, typeI32, 0, opGlobalGet, 0, opEnd}),
		},
	}
}

func TestRefusals(t *testing.T) {
	for want, modules := range refusals() {
		for i, module := range modules {
			if _, _, err := Rewrite(module); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("module %d: got %v, want %q", i, err, want)
			}
		}
	}
}

// wazero takes the byte after opVector for the whole instruction, and so would run the rest of a padded one.
func TestPaddedNumbersAreWrittenAfresh(t *testing.T) {
	operands := make(Code, 16)
	padded, _, err := Rewrite(withCode(Code{opVector, 0x80 | vectorConst, 0x80, 0}, operands, Code{opDrop}))
	plain, _, _ := Rewrite(withCode(Code{opVector, vectorConst}, operands, Code{opDrop}))
	if err != nil || !slices.Equal(padded, plain) {
		t.Errorf("got % x, %v", padded, err)
	}
}

// Nothing makes the rewriter panic or grow a module without bound, and what was valid stays so.
func FuzzRewrite(f *testing.F) {
	for _, modules := range refusals() {
		for _, module := range modules {
			f.Add(module)
		}
	}
	m := &Module{Extra: map[byte][]byte{sectionTable: List(Code{typeFuncref, 0, 4})}}
	f.Add(m.Command(m.Cat("file"), m.Recurse(2, 2), Fill(I32(0), I32(0), Grow(GrowTable(I32(1)))), Code{opVector, vectorConst}, make(Code, 16), Code{opVector, 21, 3, opDrop}))
	f.Fuzz(func(t *testing.T, module []byte) {
		rewritten, _, err := Rewrite(module)
		if err != nil {
			return
		} else if len(rewritten) > 200+40*len(module) {
			t.Fatalf("%d bytes became %d", len(module), len(rewritten))
		}
		r := interpreter(t)
		if _, err = r.CompileModule(t.Context(), rewritten); err == nil {
			return
		}
		// Without its custom sections, whose sizes wazero would believe.
		sections, _ := split(module)
		bare := writer(slices.Clone(header))
		for _, id := range sectionOrder {
			if sections[id] != nil {
				bare.bytes(id)
				bare.sized(sections[id])
			}
		}
		if _, invalid := r.CompileModule(t.Context(), bare); invalid == nil {
			t.Errorf("a valid module became invalid: %v", err)
		}
	})
}
