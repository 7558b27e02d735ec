//go:build linux

package spawn

import (
	"encoding/binary"
	"errors"
	"reflect"
	"syscall"
	"unsafe"
)

// A remote is the memory that a script's arguments point to in another program.
type remote struct {
	base   uintptr
	memory []byte
}

// Remote returns a script for a program that cannot be started from here, but can replay
// a [Script.Listing] that it has put at the address base. No argument may be a step, or
// hold a pointer.
func Remote(base uintptr) *Script { return &Script{remote: &remote{base: base}} }

var errLocal = errors.New("an argument has no meaning in another program")

// place copies an argument to the remote memory, and returns its address there.
func (s *Script) place(what string, arg any) uintptr {
	var content []byte
	switch arg := arg.(type) {
	case string:
		content = append([]byte(arg), 0)
	case []byte:
		content = arg
	case []string:
		s.note(what, errLocal)
	default:
		pointer := reflect.ValueOf(arg)
		content = unsafe.Slice((*byte)(pointer.UnsafePointer()), pointer.Type().Elem().Size())
	}
	r := s.remote
	address := r.base + uintptr(len(r.memory))
	r.memory = append(append(r.memory, content...), make([]byte, -len(content)&7)...)
	return address
}

// Listing returns a remote script as words of the machine: the memory that its arguments
// point to, eight words for each step, and the number of steps. The eight are the call,
// six arguments and the errno that is tolerated.
func (s *Script) Listing() ([]byte, error) {
	listing, count := s.remote.memory, uint64(0)
	for step := s.first; step != nil; step, count = step.next, count+1 {
		listing = binary.NativeEndian.AppendUint64(listing, uint64(step.trap))
		for i, arg := range step.args {
			if arg != &step.literals[i] {
				s.note(step.what, errLocal)
			}
			listing = binary.NativeEndian.AppendUint64(listing, uint64(*arg))
		}
		listing = binary.NativeEndian.AppendUint64(listing, uint64(-step.tolerated))
	}
	return binary.NativeEndian.AppendUint64(listing, count), s.err
}

// FailureAt returns the error of a remote script whose step failed, counting from 0.
func (s *Script) FailureAt(index int, errno syscall.Errno) error {
	for step := s.first; step != nil; step, index = step.next, index-1 {
		if index == 0 {
			return &Error{What: step.what, Errno: errno}
		}
	}
	return errno
}
