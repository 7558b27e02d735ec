package wasi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/budget"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/vfs"
)

// A rig makes calls as a module would. It is its own scheduler.
type rig struct {
	*System
	t      testing.TB
	memory memory
	out    bytes.Buffer
	yields int
	// impatient has each wait unwind the call, as a kill would.
	impatient bool
}

var errUnwound = errors.New("unwound")

func (r *rig) Yield()               { r.yields++ }
func (*rig) Done() <-chan struct{}  { return nil }
func (*rig) CPUTime() time.Duration { return 0 }

func (r *rig) Idle(wait func()) {
	if r.impatient {
		panic(errUnwound)
	}
	wait()
}

// Where the tests keep things in memory.
const resultAt, vectorAt, pathAt, bufferAt = 0, 64, 128, 8192

const rootFd, dirFd = 3, 4

func newRig(t testing.TB, pages int, stdin io.Reader) *rig {
	r := &rig{t: t, memory: make(memory, pages<<16)}
	files := vfs.New(vfs.Quota{Bytes: 1 << 20, Inodes: 1000}, budget.NewMemory(1<<24))
	err := errors.Join(files.Scratch("/work"), files.Scratch("/tmp"))
	if err == nil {
		r.System, err = New(&Config{
			Args: []string{"a", "bc"}, Files: files, Dir: "/work", MaxOpen: 8, Open: new(atomic.Int64),
			Streams: map[int]Stream{0: {Reader: stdin}, 1: {Writer: &r.out}, 2: {Writer: io.Discard}},
		}, r)
	}
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) expect(want vfs.Errno, name string, a ...uint64) (result uint64) {
	r.t.Helper()
	all := calls()
	if got := r.invoke(all[slices.IndexFunc(all, func(c call) bool { return c.name == name })], r.memory, a); got != want {
		r.t.Fatalf("%s%v: got %v, want %v", name, a, got, want)
	}
	return uint64(le.Uint32(r.memory[resultAt:]))
}

func (r *rig) open(want vfs.Errno, dir uint64, name string, flags, rights uint64) uint64 {
	r.t.Helper()
	return r.expect(want, "path_open", dir, lookupFollow, pathAt, uint64(copy(r.memory[pathAt:], name)), flags, rights, 0, 0, resultAt)
}

// vectors writes a list of so many buffers, all the same.
func (r *rig) vectors(count int, address, length uint64) {
	_ = r.memory.put64(vectorAt, slices.Repeat([]uint64{address | length<<32}, count)...)
}

func TestCallsAreThoseOfWazerosWASI(t *testing.T) {
	signatures := func(link func(wazero.Runtime)) map[string]string {
		r, all := wazero.NewRuntimeWithConfig(t.Context(), wazero.NewRuntimeConfigInterpreter()), map[string]string{}
		defer r.Close(t.Context())
		link(r)
		for name, f := range r.Module(ModuleName).ExportedFunctionDefinitions() {
			all[name] = fmt.Sprintf("%x %x", f.ParamTypes(), f.ResultTypes())
		}
		return all
	}
	ours := signatures(func(r wazero.Runtime) { _ = Link(t.Context(), r, nil) })
	theirs := signatures(func(r wazero.Runtime) { wasi_snapshot_preview1.MustInstantiate(t.Context(), r) })
	if fmt.Sprint(ours) != fmt.Sprint(theirs) {
		t.Errorf("got %v\nwant %v", ours, theirs)
	}
}

func TestDescriptorsAreBounded(t *testing.T) {
	r := newRig(t, 1, nil)
	for want := uint64(5); want < 10; want++ {
		if fd := r.open(0, dirFd, "/dev/null", 0, rightRead); fd != want {
			t.Fatalf("got descriptor %d, want %d", fd, want)
		}
	}
	r.open(vfs.EMFILE, dirFd, "/dev/null", 0, rightRead)
	r.expect(vfs.EBADF, "fd_renumber", 5, math.MaxInt32)
	r.expect(0, "fd_renumber", 6, 1)
	r.expect(vfs.EBADF, "fd_close", 6)
	if fd := r.open(0, dirFd, "/dev/null", 0, rightRead); fd != 6 || len(r.descriptors) != 10 {
		t.Errorf("got descriptor %d, in a table of %d", fd, len(r.descriptors))
	}
	if r.Close(); r.config.Open.Load() != 0 {
		t.Errorf("%d are left", r.config.Open.Load())
	}
}

func TestLongCallsYield(t *testing.T) {
	const size = 16 * maxPiece
	r := newRig(t, size>>16+1, nil)
	r.expect(0, "random_get", bufferAt, size)
	if r.yields < 16 || bytes.Contains(r.memory[bufferAt:][:size], make([]byte, 16)) {
		t.Errorf("random_get yielded %d times, or left a gap", r.yields)
	}
	// The same buffer over and over comes to more than a count holds.
	r.vectors(maxVectors, 0, size)
	r.yields = 0
	if n := r.expect(0, "fd_write", 2, vectorAt, maxVectors, resultAt); n != math.MaxInt32 || r.yields < math.MaxInt32/maxPiece {
		t.Errorf("fd_write wrote %d bytes, and yielded %d times", n, r.yields)
	}
	r.expect(vfs.EINVAL, "fd_write", 2, vectorAt, maxVectors+1, resultAt)
	r.expect(vfs.EINVAL, "poll_oneoff", 0, 0, maxSubscriptions+1, resultAt)
	r.expect(vfs.ENAMETOOLONG, "path_unlink_file", dirFd, 0, size)
}

func TestAFullDiskFirstCutsAWriteShort(t *testing.T) {
	r := newRig(t, 32, nil)
	const create = 1
	fd := r.open(0, dirFd, "file", create, rightWrite)
	r.vectors(1, bufferAt, 1<<20+1)
	if n := r.expect(0, "fd_write", fd, vectorAt, 1, resultAt); n != 1<<20 {
		t.Errorf("it wrote %d", n)
	}
	r.expect(vfs.ENOSPC, "fd_write", fd, vectorAt, 1, resultAt)
	r.expect(vfs.EBADF, "fd_read", fd, vectorAt, 1, resultAt)
	r.expect(vfs.ESPIPE, "fd_tell", 1, resultAt)
}

func TestPathsOfWasiLibc(t *testing.T) {
	r := newRig(t, 1, nil)
	files := r.config.Files
	if err := errors.Join(files.WriteFile("/tmp/at-root", nil), files.WriteFile("/work/here", nil)); err != nil {
		t.Fatal(err)
	}
	r.open(0, dirFd, "here", 0, rightRead)
	r.open(0, dirFd, "tmp/at-root", 0, rightRead)
	r.open(vfs.ENOENT, rootFd, "here", 0, rightRead)
	if err := files.Mkdir("/work/tmp"); err != nil {
		t.Fatal(err)
	}
	r.open(vfs.ENOENT, dirFd, "tmp/at-root", 0, rightRead)
}

func TestAListingSurvivesRemovals(t *testing.T) {
	r, want := newRig(t, 1, nil), []string{".", ".."}
	for i := range 50 {
		want = append(want, fmt.Sprintf("%02d", i))
		if err := r.config.Files.WriteFile("/work/"+want[len(want)-1], nil); err != nil {
			t.Fatal(err)
		}
	}
	var got []string
	const size = 70 // two entries and a part
	for cookie, used := uint64(0), uint64(size); used == size; {
		used = r.expect(0, "fd_readdir", dirFd, bufferAt, size, cookie, resultAt)
		for rest := r.memory[bufferAt:][:used]; len(rest) >= 24 && len(rest) >= 24+int(rest[16]); rest = rest[24+rest[16]:] {
			cookie, got = le.Uint64(rest), append(got, string(rest[24:24+rest[16]]))
			_ = r.config.Files.Unlink("/work/" + got[len(got)-1])
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

// A trickle is ready only when it has something.
type trickle struct{ bytes.Buffer }

func (t *trickle) Ready(time.Duration) bool { return t.Len() > 0 }

func TestPoll(t *testing.T) {
	stdin := new(trickle)
	r := newRig(t, 1, stdin)
	const wait, input, clock, absolute = 30 * time.Millisecond, 11, 22, 1
	poll := func(want vfs.Errno, timeout, flags uint64) (tag uint64) {
		_ = r.memory.put64(pathAt, input, awaitRead, 0, 0, 0, 0, clock, awaitClock, clockMonotonic, timeout, 0, flags)
		if count := r.expect(want, "poll_oneoff", pathAt, bufferAt, 2, resultAt); count != 1 {
			t.Fatalf("%d events", count)
		}
		return le.Uint64(r.memory[bufferAt:])
	}
	began := time.Now()
	now, _ := r.now(clockMonotonic)
	if poll(0, uint64(now+wait), absolute) != clock || time.Since(began) < wait || poll(0, uint64(wait), 0) != clock || time.Since(began) < 2*wait {
		t.Error("a poll did not wait for its clock")
	}
	stdin.WriteString("x")
	if poll(0, math.MaxUint64, 0) != input {
		t.Error("a poll did not find the input")
	}
	r.vectors(2, bufferAt, 1)
	if n := r.expect(0, "fd_read", 0, vectorAt, 2, resultAt); n != 1 {
		t.Errorf("it read %d", n)
	}
	r.expect(0, "fd_fdstat_set_flags", 0, flagNonblock)
	r.expect(vfs.EAGAIN, "fd_read", 0, vectorAt, 1, resultAt)
}

// No series of calls, whatever its arguments and the memory, makes the host panic.
func FuzzCalls(f *testing.F) {
	all := calls()
	// An argument is a byte: small as it is, or else one of these.
	edges := []uint64{255, 4096, 1<<16 - 8, 1<<16 - 1, 1 << 16, math.MaxInt32, math.MaxUint32, math.MaxInt64, 1 << 63, math.MaxUint64}
	for i := range all {
		for _, arg := range []byte{0, dirFd, 128, 131, 134, 137} {
			f.Add(append([]byte{byte(i), dirFd}, bytes.Repeat([]byte{arg}, 8)...), []byte("../tmp/a"))
		}
	}
	f.Fuzz(func(t *testing.T, script, content []byte) {
		r := newRig(t, 1, strings.NewReader("input"))
		r.impatient = true
		copy(r.memory, content)
		for step := range slices.Chunk(script, 10) {
			a := make(args, 9)
			for i, b := range step[1:] {
				if a[i] = uint64(b); b >= 128 {
					a[i] = edges[int(b-128)%len(edges)]
				}
			}
			func() {
				defer func() {
					if caught := recover(); caught != nil && caught != errUnwound && !strings.HasPrefix(fmt.Sprint(caught), "exit status") { //nolint:errorlint // It is not wrapped.
						panic(caught)
					}
				}()
				_ = r.invoke(all[int(step[0])%len(all)], r.memory, a)
			}()
		}
		if r.Close(); r.config.Open.Load() != 0 {
			t.Errorf("%d descriptors are left", r.config.Open.Load())
		}
	})
}
