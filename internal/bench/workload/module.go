package workload

import (
	"slices"

	a "github.com/hotcell-sandbox/hotcell/internal/tier/wasm/assemble"
)

// Modules returns, by their names, those that stand for `true`, `cat` and the workload.
func Modules() map[string][]byte {
	cat := new(a.Module)
	return map[string][]byte{"true.wasm": new(a.Module).Command(), "cat.wasm": cat.Command(cat.Copy(a.I32(1), a.I32(0))), Command + ".wasm": module()}
}

// ModuleFor returns the name of the one that stands for a command.
func ModuleFor(argv []string) string {
	if slices.Contains(argv, Command) {
		return Command + ".wasm"
	}
	return argv[0] + ".wasm"
}

// module is the twin of Run.
func module() []byte {
	// The memory has a result, then the buffer, then the sieve's table.
	const clockAt, primesAt, readAt, resultSize, bufferAt, tableAt = 64, 96, 100, 40, 32 << 10, 64 << 10
	const step, fd = 0, 1
	const monotonic, current = 1, 1
	m := &a.Module{Pages: sieveSize >> 16}
	name := m.String(fileName)

	clock := func(i int) a.Code {
		return m.Must(m.WASI("clock_time_get", "iIi", a.I32(monotonic), a.I64(0), a.I32(clockAt+8*i)))
	}
	open := func(write bool) a.Code { return a.Seq(m.Must(m.Open(name, write)), a.Set(fd, a.Opened())) }
	closed := m.Must(m.WASI("fd_close", "i", a.Get(fd)))

	const n, multiple, count = 0, 1, 2
	increase := func(local int, by a.Code) a.Code { return a.Set(local, a.Add(a.Get(local), by)) }
	entry := func(local int) a.Code { return a.Add(a.Get(local), a.I32(tableAt)) }
	sieve := a.Call(m.Func("",
		a.Fill(a.I32(tableAt), a.I32(0), a.I32(sieveSize)),
		a.Set(n, a.I32(2)),
		a.While(a.Less(a.Get(n), a.I32(sieveSize)),
			a.If(a.Not(a.LoadByte(entry(n))),
				increase(count, a.I32(1)),
				a.Set(multiple, a.Add(a.Get(n), a.Get(n))),
				a.While(a.Less(a.Get(multiple), a.I32(sieveSize)), a.StoreByte(entry(multiple), a.I32(1)), increase(multiple, a.Get(n)))),
			increase(n, a.I32(1))),
		a.Store(a.I32(primesAt), a.Get(count))))

	return m.Command(
		open(true), sieve,
		clock(0),
		a.Times(step, seeks, m.Must(m.WASI("fd_seek", "iIii", a.Get(fd), a.I64(0), a.I32(current), a.I32(a.Result)))),
		clock(1),
		a.Times(step, files,
			open(true), m.Must(m.Write(a.Get(fd), a.I32(bufferAt), a.I32(fileSize))), closed,
			open(false), m.Must(m.Read(a.Get(fd), a.I32(bufferAt), a.I32(fileSize))),
			a.Store(a.I32(readAt), a.Add(a.Load(a.I32(readAt)), a.Moved())), closed,
			m.Must(m.WASI("path_unlink_file", "iii", a.I32(a.Dir), name))),
		clock(2),
		a.Times(step, sieves, sieve),
		clock(3),
		m.Must(m.Write(a.I32(1), a.I32(clockAt), a.I32(resultSize))))
}
