//go:build linux

// Package spawn starts a process that runs a prepared list of system calls
// before it executes a program.
//
// Namespaces, ids, capabilities and seccomp filters must be set up by a single
// thread, between clone and exec, where Go code cannot run. So the parent
// writes the calls down as a [Script], and a few lines of assembly replay them
// in the child, stopping at the first that fails. The child shares the parent's
// memory until it executes, so its cost does not grow with the parent's size.
package spawn

import (
	"fmt"
	"reflect"
	"syscall"
	"unsafe"
)

// A Script is a list of system calls, to be started once.
type Script struct {
	// Flags are the namespace flags of the clone, and CLONE_VFORK for a script that
	// never pauses.
	Flags uintptr
	// Cgroup, if above zero, is the descriptor of the v2 cgroup in which the
	// child is born.
	Cgroup int
	// Beneath, if set, enters the user and pid namespaces beneath which the child's
	// own are made. A go-between replays it, which shares the caller's descriptors. It
	// must not pause.
	Beneath *Script

	first, last *Step
	// live keeps what the steps' raw addresses point to from the collector.
	live []any
	// err is the first mistake made in writing the script.
	err error
	// paused is set if the script waits for [Process.Resume].
	paused bool
	resume [2]uintptr
	// remote is set if another program is to replay the script.
	remote *remote
}

// A Step is one system call. Passed as an argument to a later step, it stands
// for the value that the call returned.
type Step struct {
	// The assembly reads and writes these fields.
	next      *Step
	trap      uintptr
	args      [6]*uintptr
	tolerated uintptr
	result    uintptr
	// inChild is where the child goes on, if the call is a clone.
	inChild *Step

	literals [6]uintptr
	what     string
}

// Call appends a system call. What completes "cannot …" in the error if it
// fails. An argument is an int, a uintptr, a string, a []string, a []byte, a pointer
// or an earlier *Step; missing ones are zero. A *uintptr stands for the value
// that it holds when the step runs.
func (s *Script) Call(what string, trap uintptr, args ...any) *Step {
	step := &Step{trap: trap, what: what}
	for i := range step.args {
		step.args[i] = &step.literals[i]
	}
	for i, arg := range args {
		switch arg := arg.(type) {
		case *Step:
			step.args[i] = &arg.result
		case *uintptr:
			step.args[i] = arg
		default:
			step.literals[i] = s.word(what, arg)
		}
	}
	if s.last == nil {
		s.first = step
	} else {
		s.last.next = step
	}
	s.last = step
	return step
}

// Tolerate lets the script go on if the step fails with errno.
func (step *Step) Tolerate(errno syscall.Errno) { step.tolerated = -uintptr(errno) }

// word turns an argument into the value of a register.
func (s *Script) word(what string, arg any) uintptr {
	switch arg := arg.(type) {
	case int:
		return uintptr(arg)
	case uintptr:
		return arg
	}
	if s.remote != nil {
		return s.place(what, arg)
	}
	switch arg := arg.(type) {
	case string:
		p, err := syscall.BytePtrFromString(arg)
		s.note(what, err)
		return s.address(p)
	case []string:
		p, err := syscall.SlicePtrFromStrings(arg)
		s.note(what, err)
		return s.address(unsafe.SliceData(p))
	case []byte:
		return s.address(unsafe.SliceData(arg))
	default:
		return s.address(arg)
	}
}

// address pins a pointer for the life of the script. Storing it also moves its
// target to the heap, where addresses do not change.
func (s *Script) address(pointer any) uintptr {
	s.live = append(s.live, pointer)
	return reflect.ValueOf(pointer).Pointer()
}

func (s *Script) note(what string, err error) {
	if err != nil && s.err == nil {
		s.err = fmt.Errorf("cannot %s: %w", what, err)
	}
}

// failure returns the error of the step at which the child gave up, if any.
func (s *Script) failure() error {
	for step := s.first; step != nil; step = step.next {
		if errno := -step.result; errno != 0 && errno <= maxErrno && step.result != step.tolerated {
			return &Error{What: step.what, Errno: syscall.Errno(errno), Exec: step.trap == syscall.SYS_EXECVE}
		}
	}
	return nil
}

// maxErrno bounds the negated return values that mean failure.
const maxErrno = 4095

// An Error is the failure of one step.
type Error struct {
	What  string
	Errno syscall.Errno
	// Exec is set if all went well until the program itself was executed.
	Exec bool
}

func (e *Error) Error() string { return "cannot " + e.What + ": " + e.Errno.Error() }
func (e *Error) Unwrap() error { return e.Errno }
