// Package interpreter runs cells of code in contexts that keep their state. That state is in
// a kernel: a program inside the sandbox, and as hostile as the rest of it. Package [kernels]
// has those programs, and what passes between one and the host.
package interpreter

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
)

// The bounds on one sandbox's interpreter.
const (
	MaxContexts = 32
	// MaxQueued is how many cells may wait in a context, behind the one that runs.
	MaxQueued = 64
	// MaxCode bounds a cell.
	MaxCode = 2 << 20
	// MaxResult bounds the JSON of one result.
	MaxResult = 32 << 20
)

// The kinds of refusal. An error that is none of them is the [Sandbox]'s own.
var (
	ErrInvalid = errors.New("the request is malformed")
	// ErrNotFound is for a context, a language, its program or a directory.
	ErrNotFound = errors.New("not found")
	ErrBusy     = errors.New("too many at once")
)

type refusal struct {
	kind error
	text string
}

func (r *refusal) Error() string { return r.text }
func (r *refusal) Unwrap() error { return r.kind }

// Refuse returns an error of one of those kinds.
func Refuse(kind error, format string, args ...any) error {
	return &refusal{kind, fmt.Sprintf(format, args...)}
}

// ParseLanguage reads a language's name or its short form, in any case. No name is Python.
func ParseLanguage(name string) (kernels.Language, error) {
	switch strings.ToLower(strings.TrimSpace(name)) {
	case "", "python", "python3", "py":
		return kernels.Python, nil
	case "javascript", "js", "node":
		return kernels.JavaScript, nil
	case "typescript", "ts":
		return kernels.TypeScript, nil
	case "bash", "sh", "shell":
		return kernels.Bash, nil
	}
	return "", Refuse(ErrNotFound, "there is no kernel for the language %.40q: use python, javascript, typescript or bash, or run its program as a command", name)
}

// A Context is where cells share state.
type Context struct {
	ID       string           `json:"id"`
	Language kernels.Language `json:"language"`
	// Dir is where its kernel starts.
	Dir string `json:"cwd"`
}

// A slot is a context, with what runs in it.
type slot struct {
	Context
	isDefault bool
	// turn holds a token while a cell runs, or the kernel starts.
	turn chan struct{}
	// loss goes with the turn. It is what the next cell is to be told.
	loss string

	// These are guarded by the interpreter's mu. kernel is nil until one is needed.
	kernel  *kernel
	running *run
	cells   int
	deleted bool
}

// An Interpreter is the contexts of one sandbox. It is safe for concurrent use. It needs no
// closing: all that it starts ends with the sandbox.
type Interpreter struct {
	sandbox Sandbox
	// startPatience is how long a kernel has to start, and grace how long to obey an interrupt.
	startPatience, grace time.Duration
	assembling           budget

	mu    sync.Mutex
	slots []*slot
}

// New returns an interpreter with the default contexts of Python and JavaScript. It starts nothing.
// A tenant's interpreters share one counter, of the bytes of results that are on their way.
func New(sandbox Sandbox, tenants *atomic.Int64) *Interpreter {
	in := &Interpreter{sandbox: sandbox, startPatience: time.Minute, grace: 5 * time.Second}
	in.assembling.tenants = tenants
	for _, language := range [...]kernels.Language{kernels.Python, kernels.JavaScript} {
		_, _ = in.add(language, "", true) // there is room
	}
	return in
}

// add and find are called with the lock held.
func (in *Interpreter) add(language kernels.Language, dir string, isDefault bool) (*slot, error) {
	if len(in.slots) >= MaxContexts {
		return nil, Refuse(ErrBusy, "a sandbox may have %d contexts: remove one first", MaxContexts)
	}
	s := &slot{Context: Context{strings.ToLower(rand.Text()), language, in.sandbox.Path(dir)}, isDefault: isDefault, turn: make(chan struct{}, 1)}
	in.slots = append(in.slots, s)
	return s, nil
}

// find returns the context with an id, or without one a language's default.
func (in *Interpreter) find(id, languageName string) (*slot, error) {
	language, err := ParseLanguage(languageName)
	if err != nil {
		return nil, err
	}
	for _, s := range in.slots {
		if s.ID == id || id == "" && s.isDefault && s.Language == language {
			return s, nil
		}
	}
	if id != "" {
		return nil, noContext(id)
	}
	return in.add(language, "", true)
}

func noContext(id string) error {
	return Refuse(ErrNotFound, "the sandbox has no context %.100q: it may have been removed", id)
}

// Contexts returns them all, oldest first.
func (in *Interpreter) Contexts() []Context {
	in.mu.Lock()
	defer in.mu.Unlock()
	all := make([]Context, len(in.slots))
	for i, s := range in.slots {
		all[i] = s.Context
	}
	return all
}

// Create makes a context, and returns once its kernel is ready. dir is as [Sandbox.Path] reads it.
func (in *Interpreter) Create(ctx context.Context, languageName, dir string) (Context, error) {
	language, err := ParseLanguage(languageName)
	if err != nil {
		return Context{}, err
	}
	in.mu.Lock()
	s, err := in.add(language, dir, false)
	if err == nil {
		s.turn <- struct{}{}
	}
	in.mu.Unlock()
	if err != nil {
		return Context{}, err
	}
	defer func() { <-s.turn }()
	if err := in.startAndAwait(ctx, s); err != nil {
		_, _, _ = in.retire(s.ID, removed) // another may have removed it
		return Context{}, err
	}
	in.sandbox.Changed(ctx, s.Context, "created")
	return s.Context, nil
}

func (in *Interpreter) startAndAwait(ctx context.Context, s *slot) error {
	for {
		k, err := in.start(ctx, s)
		if err != nil {
			return err
		} else if err := in.await(ctx, in.sandbox.Live(), k.settled); err != nil || k.ready.Load() {
			return err
		} else if !k.isDud() {
			return cmp.Or(in.sandbox.State(), errors.New(k.obituary()))
		}
	}
}

// await waits until a channel is closed, unless the caller leaves or live ends.
func (in *Interpreter) await(ctx, live context.Context, closed <-chan struct{}) error {
	select {
	case <-closed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-live.Done():
		return in.cutOff()
	}
}

// cutOff explains the end of a [Sandbox.Live].
func (in *Interpreter) cutOff() error {
	return cmp.Or(in.sandbox.State(), errors.New("the sandbox was paused meanwhile"))
}

// Restart wipes a context's state. It kills the kernel and all that it has started, which
// ends a cell that is running. Those that wait run in the next kernel.
func (in *Interpreter) Restart(ctx context.Context, id string) error {
	return in.end(ctx, id, restarted)
}

// Delete is Restart, but the context is gone too, and the cells that wait are refused.
func (in *Interpreter) Delete(ctx context.Context, id string) error { return in.end(ctx, id, removed) }

const restarted, removed = "restarted", "removed"

func (in *Interpreter) end(ctx context.Context, id, fate string) error {
	s, k, err := in.retire(id, fate)
	if k != nil || err == nil && fate == removed {
		in.sandbox.Changed(ctx, s.Context, fate)
	}
	if k == nil {
		return err
	}
	return in.await(ctx, in.sandbox.Live(), k.life.Done())
}

// retire takes a context's kernel away and kills it, if it has one.
func (in *Interpreter) retire(id, fate string) (s *slot, k *kernel, _ error) {
	in.mu.Lock()
	i := slices.IndexFunc(in.slots, func(s *slot) bool { return s.ID == id })
	if i < 0 {
		in.mu.Unlock()
		return nil, nil, noContext(id)
	}
	s = in.slots[i]
	if k, s.kernel = s.kernel, nil; fate == removed {
		s.deleted, in.slots = true, slices.Delete(in.slots, i, i+1)
	}
	in.mu.Unlock()
	if k != nil {
		k.kill("its context was " + fate)
	}
	return s, k, nil
}

// Interrupt stops the cell that is running in a context, if one is, and keeps the state. It
// does not wait for that.
func (in *Interpreter) Interrupt(id string) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	i := slices.IndexFunc(in.slots, func(s *slot) bool { return s.ID == id })
	if i < 0 {
		return noContext(id)
	} else if r := in.slots[i].running; r != nil {
		r.stop(interrupted)
		r.wanted.Store(true)
	}
	return nil
}
