//go:build linux

// Package seccomp holds the system calls that a sandbox may make, and compiles
// them into a filter.
package seccomp

import (
	"encoding/binary"
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// A Policy maps a system call's number to its rule. A call that is not in it
// fails with ENOSYS, as on an older kernel, so that libraries fall back.
type Policy map[uint32]Rule

// A Rule decides one system call: the first case that matches, or Otherwise.
type Rule struct {
	Cases     []Case
	Otherwise Verdict
}

// A Case gives its verdict if all its tests hold.
type Case struct {
	When []Test
	Then Verdict
}

// A Test holds if a 32-bit word of the arguments, masked, equals a value.
type Test struct{ offset, mask, value uint32 }

// A Verdict is what the kernel does with a call.
type Verdict uint32

const (
	// Allow lets a call through.
	Allow Verdict = unix.SECCOMP_RET_ALLOW
	// Refer holds a call until the filter's [Listener] has answered it.
	Refer Verdict = unix.SECCOMP_RET_USER_NOTIF
)

// Fail makes a call return errno.
func Fail(errno unix.Errno) Verdict { return Verdict(unix.SECCOMP_RET_ERRNO | uint32(errno)) }

// The offsets in struct seccomp_data, on a little-endian machine.
const (
	offsetNumber = 0
	offsetArch   = 4
	offsetArgs   = 16
)

// Arg tests the low 32 bits of an argument. The kernel reads no more of an int,
// so comparing all 64 would let a caller slip past by setting the high ones.
func Arg(n, value uint32) Test { return Masked(n, ^uint32(0), value) }

// Masked tests some of the low 32 bits of an argument.
func Masked(n, mask, value uint32) Test { return Test{offsetArgs + 8*n, mask, value} }

// Null tests that a pointer argument is null, in both of its halves.
func Null(n uint32) []Test {
	return []Test{Arg(n, 0), {offsetArgs + 8*n + 4, ^uint32(0), 0}}
}

// Compile returns the filter as the kernel's array of sock_filter.
//
// It is a binary search over runs of numbers that share a verdict, which keeps
// it short: the kernel's time to load a filter grows with its length.
func (p Policy) Compile() []byte { return p.compile(Fail(unix.ENOSYS)) }

// Withhold returns a filter that takes calls away from one already in force.
func Withhold(numbers ...uint32) []byte { return withheld(numbers).compile(Allow) }

// Lend allows a listed call with any arguments, and returns a filter that restores its rule.
func (p Policy) Lend(number uint32) []byte {
	restore := Policy{number: p[number]}
	p[number] = Rule{Otherwise: Allow}
	return restore.compile(Allow)
}

// WithholdLimit is [Withhold], under which a change of one rlimit also succeeds and does
// nothing.
func WithholdLimit(limit uint32, numbers ...uint32) []byte {
	p := withheld(numbers)
	p[unix.SYS_SETRLIMIT] = Rule{[]Case{when(Fail(0), Arg(0, limit))}, Allow}
	p[unix.SYS_PRLIMIT64] = Rule{[]Case{when(Allow, Null(2)...), when(Fail(0), Arg(1, limit))}, Allow}
	return p.compile(Allow)
}

func withheld(numbers []uint32) Policy {
	p := Policy{}
	for _, number := range numbers {
		p[number] = Rule{Otherwise: Fail(unix.ENOSYS)}
	}
	return p
}

func (p Policy) compile(otherwise Verdict) []byte {
	return slices.Concat(
		instruction(unix.BPF_LD|unix.BPF_W|unix.BPF_ABS, offsetArch, 0, 0),
		// Another architecture, such as i386, numbers its calls differently.
		instruction(unix.BPF_JMP|unix.BPF_JEQ|unix.BPF_K, auditArch, 1, 0),
		verdict(unix.SECCOMP_RET_KILL_PROCESS),
		instruction(unix.BPF_LD|unix.BPF_W|unix.BPF_ABS, offsetNumber, 0, 0),
		// x32 shares amd64's architecture value, but its numbers start at 1<<30,
		// so they fall in the last run, of calls that no policy lists.
		search(p.runs(Rule{Otherwise: otherwise})),
	)
}

// A run is the numbers from first up to the next run's first.
type run struct {
	first uint32
	rule  Rule
}

func (p Policy) runs(unknown Rule) []run {
	runs := []run{{0, unknown}}
	add := func(first uint32, rule Rule) {
		if runs[len(runs)-1].first == first {
			runs = runs[:len(runs)-1]
		}
		if n := len(runs); n == 0 || len(rule.Cases)+len(runs[n-1].rule.Cases) > 0 || rule.Otherwise != runs[n-1].rule.Otherwise {
			runs = append(runs, run{first, rule})
		}
	}
	for _, number := range slices.Sorted(maps.Keys(p)) {
		add(number, p[number])
		add(number+1, unknown)
	}
	return runs
}

func search(runs []run) []byte {
	if len(runs) == 1 {
		return runs[0].rule.compile()
	}
	middle := len(runs) / 2
	below, above := search(runs[:middle]), search(runs[middle:])
	const atLeast = unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K
	if length(below) <= maxJump {
		return slices.Concat(instruction(atLeast, runs[middle].first, length(below), 0), below, above)
	}
	far := instruction(unix.BPF_JMP|unix.BPF_JA, uint32(length(below)), 0, 0)
	return slices.Concat(instruction(atLeast, runs[middle].first, 0, 1), far, below, above)
}

func (r Rule) compile() []byte {
	var code []byte
	for _, c := range r.Cases {
		// Built backwards, so that a failed test knows how far the next case is.
		rest := verdict(c.Then)
		for _, test := range slices.Backward(c.When) {
			load := instruction(unix.BPF_LD|unix.BPF_W|unix.BPF_ABS, test.offset, 0, 0)
			if test.mask != ^uint32(0) {
				load = append(load, instruction(unix.BPF_ALU|unix.BPF_AND|unix.BPF_K, test.mask, 0, 0)...)
			}
			rest = slices.Concat(load, instruction(unix.BPF_JMP|unix.BPF_JEQ|unix.BPF_K, test.value, 0, length(rest)), rest)
		}
		code = append(code, rest...)
	}
	return append(code, verdict(r.Otherwise)...)
}

// maxJump is how many instructions a conditional jump can skip.
const maxJump = 255

func length(code []byte) int { return len(code) / unix.SizeofSockFilter }

func verdict(v Verdict) []byte { return instruction(unix.BPF_RET|unix.BPF_K, uint32(v), 0, 0) }

func instruction(op uint16, k uint32, ifTrue, ifFalse int) []byte {
	if max(ifTrue, ifFalse) > maxJump {
		panic("seccomp: a case has too many tests")
	}
	code := binary.LittleEndian.AppendUint16(make([]byte, 0, unix.SizeofSockFilter), op)
	return binary.LittleEndian.AppendUint32(append(code, byte(ifTrue), byte(ifFalse)), k)
}
