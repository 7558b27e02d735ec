package assemble

import (
	"encoding/binary"
	"time"
)

// The calls here leave their result, such as a descriptor or a count, at Result.
// They also use the memory from there to 64.
const (
	Result   = 0
	vectorAt = 8
	eventAt  = 16
)

const wasi = "wasi_snapshot_preview1"

// Dir is the descriptor of the working directory.
const Dir = 4

// WASI is a call that gives an errno, by letters for its parameters: i for 32 bits and I for 64.
func (m *Module) WASI(name, params string, args ...Code) Code {
	return m.Import(wasi, name, params, "i", args...)
}

// Exit ends the command.
func (m *Module) Exit(code Code) Code {
	return m.Import(wasi, "proc_exit", "i", "", code)
}

// Must exits with the errno of a call that fails.
func (m *Module) Must(call Code) Code {
	const errno = Locals - 1
	return Seq(Set(errno, call), If(Get(errno), m.Exit(Get(errno))))
}

// Open opens a path, which is an address and a length, to read or else to write afresh.
func (m *Module) Open(path Code, write bool) Code {
	const follow, create, truncate, rightRead, rightWrite = 1, 1, 8, 1 << 1, 1 << 6
	flags, rights := 0, int64(rightRead)
	if write {
		flags, rights = create|truncate, rightWrite
	}
	return m.WASI("path_open", "iiiiiIIii", I32(Dir), I32(follow), path, I32(flags), I64(rights), I64(0), I32(0), I32(Result))
}

// Opened is the descriptor that the last call opened, and Moved the bytes that it read or wrote.
func Opened() Code { return Load(I32(Result)) }

// Moved is described at [Opened].
func Moved() Code { return Opened() }

func (m *Module) transfer(name string, fd, address, length Code) Code {
	return Seq(Store(I32(vectorAt), address), Store(I32(vectorAt+4), length), m.WASI(name, "iiii", fd, I32(vectorAt), I32(1), I32(Result)))
}

// Read reads into memory.
func (m *Module) Read(fd, address, length Code) Code {
	return m.transfer("fd_read", fd, address, length)
}

// Write writes from memory.
func (m *Module) Write(fd, address, length Code) Code {
	return m.transfer("fd_write", fd, address, length)
}

// Print writes text, or exits.
func (m *Module) Print(fd Code, text string) Code {
	return m.Must(m.Write(fd, I32(m.Bytes([]byte(text))), I32(len(text))))
}

// Copy copies from one descriptor to the end, in the memory from 1024 to 4096, or exits.
func (m *Module) Copy(to, from Code) Code {
	const source, bufferAt, size = Locals - 2, 1024, 3072
	read := m.Must(m.Read(Get(source), I32(bufferAt), I32(size)))
	return Seq(Set(source, from), read, While(Moved(), m.Must(m.Write(to, I32(bufferAt), Moved())), read))
}

// Cat prints a file, or exits.
func (m *Module) Cat(name string) Code {
	return Seq(m.Must(m.Open(m.String(name), false)), m.Copy(I32(1), Opened()))
}

// Put makes a file that holds text, or exits.
func (m *Module) Put(name, text string) Code {
	return Seq(m.Must(m.Open(m.String(name), true)), m.Print(Opened(), text))
}

// Symlink makes a link.
func (m *Module) Symlink(target, name string) Code {
	return m.WASI("path_symlink", "iiiii", m.String(target), I32(Dir), m.String(name))
}

// Sleep waits, or exits.
func (m *Module) Sleep(d time.Duration) Code {
	subscription := make([]byte, 48)
	binary.LittleEndian.PutUint64(subscription[24:], uint64(d))
	return m.Must(m.WASI("poll_oneoff", "iiii", I32(m.Bytes(subscription)), I32(eventAt), I32(1), I32(Result)))
}
