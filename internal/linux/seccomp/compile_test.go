//go:build linux

package seccomp

import (
	"encoding/binary"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	_ "github.com/hotcell-sandbox/hotcell/test/seeded"
)

// A call is the kernel's struct seccomp_data, as 32-bit words.
type call [16]uint32

func newCall(number uint32) call { return call{offsetNumber / 4: number, offsetArch / 4: auditArch} }

// decide is what a policy means, with no compiler in between.
func (p Policy) decide(c call) Verdict {
	rule, known := p[c[0]]
	if !known {
		return Fail(unix.ENOSYS)
	}
cases:
	for _, option := range rule.Cases {
		for _, test := range option.When {
			if c[test.offset/4]&test.mask != test.value {
				continue cases
			}
		}
		return option.Then
	}
	return rule.Otherwise
}

type failer interface{ Fatal(...any) }

// machine runs a compiled filter in an interpreter that is not ours.
func machine(t failer, filter []byte) func(call) Verdict {
	raw := make([]bpf.RawInstruction, length(filter))
	if _, err := binary.Decode(filter, binary.LittleEndian, raw); err != nil {
		t.Fatal(err)
	}
	program, _ := bpf.Disassemble(raw)
	vm, err := bpf.NewVM(program)
	if err != nil {
		t.Fatal(err)
	}
	return func(c call) Verdict {
		data, _ := binary.Append(nil, binary.BigEndian, c) // it loads words as from a packet
		verdict, err := vm.Run(data)
		if err != nil {
			t.Fatal(err)
		}
		return Verdict(verdict)
	}
}

func TestEveryNumberGetsItsVerdict(t *testing.T) {
	const x32 = 1 << 30
	for name, policy := range policies() {
		run := machine(t, policy.Compile())
		for number := range uint32(1024) {
			if got, want := run(newCall(number)), policy.decide(newCall(number)); got != want {
				t.Errorf("%s: call %d gets %#x, want %#x", name, number, got, want)
			}
			if got := run(newCall(x32 | number)); got != Fail(unix.ENOSYS) {
				t.Errorf("%s: x32 call %d gets %#x", name, number, got)
			}
			foreign := newCall(number)
			foreign[offsetArch/4] = unix.AUDIT_ARCH_I386
			if got := run(foreign); got != unix.SECCOMP_RET_KILL_PROCESS {
				t.Errorf("%s: i386 call %d gets %#x", name, number, got)
			}
		}
	}
}

func TestCompiledPolicyMeansTheSame(t *testing.T) {
	small := rapid.Uint32Range(0, 3)
	verdicts := rapid.SampledFrom([]Verdict{Allow, Fail(unix.EPERM), Fail(unix.ENOSYS)})
	tests := rapid.Custom(func(t *rapid.T) Test {
		return Masked(small.Draw(t, "arg"), rapid.SampledFrom([]uint32{1, 3, ^uint32(0)}).Draw(t, "mask"), small.Draw(t, "value"))
	})
	cases := rapid.Custom(func(t *rapid.T) Case {
		return Case{rapid.SliceOfN(tests, 0, 3).Draw(t, "when"), verdicts.Draw(t, "then")}
	})
	rules := rapid.Custom(func(t *rapid.T) Rule {
		return Rule{rapid.SliceOfN(cases, 0, 3).Draw(t, "cases"), verdicts.Draw(t, "otherwise")}
	})
	const numbers = 120 // enough for jumps that are too long for one instruction
	property := func(t *rapid.T) {
		policy := Policy(rapid.MapOfN(rapid.Uint32Range(0, numbers), rules, 0, numbers).Draw(t, "policy"))
		run, args := machine(t, policy.Compile()), rapid.SliceOfN(small, 12, 12).Draw(t, "args")
		for number := range uint32(numbers + 2) {
			c := newCall(number)
			if copy(c[offsetArgs/4:], args); run(c) != policy.decide(c) {
				t.Fatalf("call %d gets %#x, want %#x", number, run(c), policy.decide(c))
			}
		}
	}
	rapid.Check(t, property)
}

func policies() map[string]Policy {
	return map[string]Policy{"container": Container(), "monitor": Monitor(), "process": Process(mark, true), "process on an old Landlock": Process(mark, false)}
}
