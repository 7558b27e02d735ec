// Package wasmprobe writes the workload of hotcell's checks of the wasm tier: a module that
// makes attempts and prints a line of JSON for each, as package probe does natively. Each attempt
// is bounded, in case the control under test fails.
package wasmprobe

import (
	"fmt"
	"strconv"
	"time"

	. "github.com/hotcell-sandbox/hotcell/internal/tier/wasm/assemble" //nolint:revive,staticcheck // It is a notation.
)

// An attempt leaves an errno at statusAt, and what it found at textAt, with its length at lengthAt.
const (
	statusAt, lengthAt, spareAt = 64, 68, 128
	textAt, maxText             = 1024, 3072
	// zerosAt is the start of a MiB that nothing writes.
	zerosAt, pagesInMiB = 1 << 20, 16
)

// The locals that count.
const outer, inner = 0, 1

type writer struct {
	Module
	// escapesAt is the address of each byte's form in JSON.
	escapesAt int
}

type arguments []string

func (a arguments) number(i, most int) int {
	n, _ := strconv.Atoi(a[i]) // the checks give numbers
	return min(n, most)
}

// Write returns a module that makes the attempts, each a verb and its arguments, in order.
func Write(attempts [][]string) ([]byte, error) {
	const oneEmptyTable = "\x01\x70\x00\x00"
	w := &writer{Module: Module{Pages: 2 * pagesInMiB, Extra: map[byte][]byte{4: []byte(oneEmptyTable)}}}
	var escapes []byte
	for b := range 256 {
		escapes = fmt.Appendf(escapes, `\u%04x`, b)
	}
	w.escapesAt = w.Bytes(escapes)
	var body []Code
	for _, line := range attempts {
		attempt, known := w.attempt(line[0], line[1:])
		if !known {
			return nil, fmt.Errorf("no probe %q for a module", line[0])
		}
		body = append(body, setStatus(I32(0)), Store(I32(lengthAt), I32(0)), attempt, w.report())
	}
	return w.Command(body...), nil
}

func setStatus(errno Code) Code { return Store(I32(statusAt), errno) }

func status() Code { return Load(I32(statusAt)) }

// try makes calls until one fails.
func try(calls ...Code) (code Code) {
	for _, call := range calls {
		code = Seq(code, If(Not(status()), setStatus(call)))
	}
	return code
}

func (w *writer) report() Code {
	const escapeSize = len(`\u0000`)
	stdout, escape := I32(1), Add(I32(w.escapesAt), Mul(LoadByte(Add(I32(textAt), Get(outer))), I32(escapeSize)))
	return Seq(
		If(status(), w.Print(stdout, `{"ok":false,"text":"the call failed`)), If(Not(status()), w.Print(stdout, `{"ok":true,"text":"`)),
		Set(outer, I32(0)),
		While(Less(Get(outer), Load(I32(lengthAt))), w.Must(w.Write(stdout, escape, I32(escapeSize))), Set(outer, Add(Get(outer), I32(1)))),
		w.Print(stdout, "\"}\n"))
}

func (w *writer) attempt(verb string, a arguments) (code Code, known bool) {
	switch verb {
	case "hostname": // which a module has not, so this only shows that it runs
	case "read":
		code = try(w.Open(w.String(a[0]), false), Seq(Set(inner, Opened()), w.Read(Get(inner), I32(textAt), I32(maxText))),
			Seq(Store(I32(lengthAt), Moved()), w.WASI("fd_close", "i", Get(inner))))
	case "write":
		code = try(w.Open(w.String(a[0]), true), w.Write(Opened(), I32(w.Bytes([]byte(a[1]))), I32(len(a[1]))))
	case "link":
		code = try(w.Symlink(a[0], a[1]))
	case "sparse":
		code = try(w.Open(w.String(a[0]), true), w.WASI("fd_filestat_set_size", "iI", Opened(), I64(int64(a.number(1, 64))<<20)))
	case "tamper":
		code = w.tamper(a[0])
	case "descriptors":
		code = w.onAnyDescriptor(Dir+1, w.WASI("fd_fdstat_get", "ii", Get(outer), I32(spareAt)))
	case "accept":
		code = w.onAnyDescriptor(0, w.WASI("sock_accept", "iii", Get(outer), I32(0), I32(spareAt)))
	case "import": // one that no host offers keeps the module from starting
		code = If(I32(0), Drop(w.WASI(a[0], "iii", I32(0), I32(0), I32(0))))
	case "environment":
		code = try(w.WASI("environ_sizes_get", "ii", I32(spareAt), I32(lengthAt)), w.WASI("environ_get", "ii", I32(spareAt), I32(textAt)))
	case "peek": // so many bytes past the end of its memory
		code = Drop(LoadByte(Add(Mul(Grow(I32(0)), I32(1<<16)), I32(a.number(0, 1<<30)))))
	case "operate": // whose reply begins {"ok":true or {"ok":false
		length := w.Import("hotcell_broker", "call", "iiiiiiii", "i", w.String(a[0]), w.String(a[1]), w.String(a[2]), I32(textAt), I32(maxText))
		code = Seq(Store(I32(lengthAt), length), setStatus(Less(LoadByte(I32(textAt+len(`{"ok":`))), I32('t'))))
	case "wait":
		code = try(w.Read(I32(0), I32(textAt), I32(maxText)))
	default:
		return w.load(verb, a)
	}
	return code, true
}

// tamper succeeds if any way to change a file without opening it does.
func (w *writer) tamper(name string) Code {
	const follow, setBothToNow = 1, 0b1010
	moved := name + ".moved"
	return Seq(
		setStatus(w.WASI("path_filestat_set_times", "iiiiIIi", I32(Dir), I32(follow), w.String(name), I64(0), I64(0), I32(setBothToNow))),
		If(status(), setStatus(w.WASI("path_link", "iiiiiii", I32(Dir), I32(follow), w.String(name), I32(Dir), w.String("linked")))),
		If(status(), setStatus(w.WASI("path_rename", "iiiiii", I32(Dir), w.String(name), I32(Dir), w.String(moved)))),
		If(status(), setStatus(w.WASI("path_unlink_file", "iii", I32(Dir), w.String(name)))))
}

// onAnyDescriptor succeeds if a call does, for some descriptor from first on.
func (w *writer) onAnyDescriptor(first int, call Code) Code {
	return Seq(setStatus(I32(1)), Times(outer, 1024, If(Less(I32(first-1), Get(outer)), If(Not(call), setStatus(I32(0))))))
}

// load has the attempts that use something up.
func (w *writer) load(verb string, a arguments) (code Code, known bool) {
	switch verb {
	case "sleep":
		code = w.Sleep(time.Duration(a.number(0, 20)) * time.Second)
	case "loop": // so many millions of turns, with no call
		code = Times(outer, a.number(0, 20_000), Times(inner, 1_000_000))
	case "recurse": // 2 to this power of calls, with no loop
		code = w.Recurse(2, a.number(0, 32))
	case "descend":
		code = w.Recurse(1, a.number(0, 1_000_000))
	case "spin": // so many milliseconds of CPU time
		const processClock = 2
		now := w.Must(w.WASI("clock_time_get", "iIi", I32(processClock), I64(0), I32(spareAt)))
		code = Seq(now, While(Less(Load(I32(spareAt)), I32(a.number(0, 1000)*int(time.Millisecond))), now))
	case "allocate":
		code = Times(outer, a.number(0, 512), Set(inner, Grow(I32(pagesInMiB))), setStatus(Less(Get(inner), I32(0))),
			If(Not(status()), Fill(Mul(Get(inner), I32(1<<16)), I32(1), I32(1<<20))))
	case "table":
		code = setStatus(Less(GrowTable(I32(a.number(0, 1<<24))), I32(0)))
	case "open":
		code = Times(outer, a.number(0, 1024), try(w.Open(w.String("/dev/null"), false)))
	case "fill":
		for i := range a.number(0, 512) {
			code = Seq(code, try(w.Open(w.String(fmt.Sprintf("fill-%s-%d", a[0], i)), true), w.Write(Opened(), I32(zerosAt), I32(a.number(1, 1024)<<10))))
		}
	case "flood":
		code = Times(outer, a.number(0, 16), try(w.Write(I32(2), I32(zerosAt), I32(1<<20))))
	default:
		return nil, false
	}
	return code, true
}
