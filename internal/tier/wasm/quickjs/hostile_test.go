package quickjs

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero/api"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/budget"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/engine"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/vfs"
)

// A liar is an instance that a cell has taken over. It answers each call as it likes.
type liar struct {
	memory memory
	answer func(export string) uint64
}

func (l *liar) Call(export string, _ ...uint64) (uint64, error) { return l.answer(export), nil }
func (l *liar) Memory() api.Memory                              { return l.memory }
func (l *liar) CallBroker(_, _, _ []byte) []byte                { return []byte("{}") }
func (l *liar) Idle(wait func())                                { wait() }
func (l *liar) Yield()                                          {}

type memory struct {
	api.Memory
	data []byte
}

func (m memory) Size() uint32 { return uint32(len(m.data)) }

func (m memory) Read(at, size uint32) ([]byte, bool) {
	if end := uint64(at) + uint64(size); end <= uint64(len(m.data)) {
		return m.data[at:end:end], true
	}
	return nil, false
}

// Where a liar's memory has the scratch, the name of a function and its arguments.
const scratchAt, nameAt, argumentsAt = 8, 32, 64

func hostOf(t *testing.T, l *liar, stdout io.Writer) *runner {
	account := budget.NewMemory(1 << 20)
	files := vfs.New(vfs.Quota{Bytes: 1 << 16, Inodes: 10}, account)
	t.Cleanup(files.Close)
	return &runner{
		vm: vm{instance: l, scratch: scratchAt}, ctx: t.Context(), library: new(library), frames: &framer{}, stdin: strings.NewReader("input"),
		process: &wasm.Process{Stdout: stdout, Stderr: stdout, Files: files, Memory: account},
	}
}

// callHost returns the fault that ends the instance, if one does. Any other panic fails the test.
func callHost(r *runner, name string, count uint32) (err error) {
	defer recoverFault(&err)
	copy(r.view(span{nameAt, 32}), name)
	r.dispatch(span{nameAt, uint32(len(name))}, count, argumentsAt)
	return nil
}

func TestWhatIsWrittenMustLieInItsBuffer(t *testing.T) {
	const bufferAt = 128
	for _, c := range []struct {
		size           uint32
		offset, length float64
		written, fault string
	}{
		{size: 3, offset: 1, length: 2, written: "bc"},
		{size: 3, offset: 1, length: 3},
		{size: 3, offset: math.MaxUint32, length: 2},
		{size: 3, offset: -1, length: 2},
		{size: 3, offset: math.NaN(), length: 2},
		{size: math.MaxUint32, offset: math.MaxUint32 - 1, length: 1, fault: "outside its memory"},
	} {
		numbers := []float64{1, c.offset, c.length}
		l := &liar{memory: memory{data: make([]byte, 256)}, answer: func(export string) (answer uint64) {
			if export != "qjs_get_float64" {
				return bufferAt
			}
			answer, numbers = api.EncodeF64(numbers[0]), numbers[1:]
			return answer
		}}
		copy(l.memory.data[bufferAt:], "abcdef")
		binary.LittleEndian.PutUint32(l.memory.data[scratchAt:], c.size)
		var stdout strings.Builder
		err := callHost(hostOf(t, l, &stdout), "write", 4)
		if stdout.String() != c.written || (err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%+v wrote %q, with %v", c, &stdout, err)
		}
	}
}

func TestTheModuleCannotHaveTheHostRecurseWithoutEnd(t *testing.T) {
	l := &liar{memory: memory{data: make([]byte, 256)}}
	r, depth := hostOf(t, l, io.Discard), 0
	l.answer = func(string) uint64 {
		if depth++; depth < 1000 {
			r.noteRejection([5]uint32{})
		}
		return 128
	}
	if err := callHost(r, "encode", 1); err == nil || depth > maxNesting {
		t.Errorf("it went %d deep, and ended with %v", depth, err)
	}
}

func FuzzHostFunctions(f *testing.F) {
	names := slices.Sorted(maps.Keys(functions))
	for i := range len(names) + 3 {
		f.Add(uint8(i), uint32(5), []byte{0: 1, scratchAt: 4, 255: 0}, []byte{100, 0, 0, 0, 0, 0, 0xf0, 0x3f})
		f.Add(uint8(i), uint32(math.MaxUint32), bytes.Repeat([]byte{0xff}, 256), bytes.Repeat([]byte{0xff}, 8))
	}
	f.Fuzz(func(t *testing.T, which uint8, count uint32, data, answers []byte) {
		l := &liar{memory: memory{data: slices.Clone(data)}, answer: func(string) uint64 {
			var answer [8]byte
			if copy(answer[:], answers); len(answers) > len(answer) {
				answers = answers[len(answer):]
			}
			return binary.LittleEndian.Uint64(answer[:])
		}}
		var stdout bytes.Buffer
		r, err := hostOf(t, l, &stdout), error(nil)
		defer recoverFault(&err)
		if imports := []func([5]uint32) uint32{r.noteRejection, r.resolveModule, r.loadModule}; int(which) < len(names) {
			err = callHost(r, names[which], count)
		} else {
			imports[int(which)%len(imports)]([5]uint32{count, count >> 8, count >> 16})
		}
		if stdout.Len() > len(data)+maxFrame {
			t.Errorf("%d bytes were written from a memory of %d", stdout.Len(), len(data))
		}
	})
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	if e.read += len(p); e.read > 4*maxRequest {
		return 0, io.EOF
	}
	clear(p)
	return len(p), nil
}

func TestARequestIsBounded(t *testing.T) {
	if _, err := readRequest(bufio.NewReader(new(endless))); err == nil || !strings.Contains(err.Error(), "16 MiB") {
		t.Errorf("got %v", err)
	}
	r := hostOf(t, nil, nil)
	if _, err := readRequest(bufio.NewReader(charged{r, new(endless)})); !errors.Is(err, engine.ErrOutOfMemory) {
		t.Errorf("past the sandbox's memory: %v", err)
	}
	if r.giveBack(); r.process.Memory.Usage().Used != 0 {
		t.Errorf("%d bytes are still taken", r.process.Memory.Usage().Used)
	}
}

func FuzzReadRequest(f *testing.F) {
	f.Add(`{"count":1,"code":"1","env":{"a":"b"}}` + "\n{")
	f.Fuzz(func(t *testing.T, input string) {
		if _, err := readRequest(bufio.NewReaderSize(strings.NewReader(input), 16)); err == nil && !strings.Contains(input, "\n") {
			t.Errorf("%q was taken for a whole request", input)
		}
	})
}
