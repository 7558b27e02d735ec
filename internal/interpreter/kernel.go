package interpreter

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// maxLastWords is how much is kept of what a kernel prints before it is ready.
const maxLastWords = 1000

// A kernel is the host's side of one. While it is idle, that is a goroutine for each output.
type kernel struct {
	*Process
	language kernels.Language
	outputs  [2]output
	// greeted is closed once stdin is free for cells.
	greeted chan struct{}
	// settled is closed once it is ready, or has ended without.
	settled chan struct{}
	settle  func()
	ready   atomic.Bool
	// life ends once the process has, all its output is passed on, and exit is set.
	life context.Context
	exit Exit
	// killed is why the host has ended it, if it has.
	killed atomic.Pointer[string]

	mu        sync.Mutex
	lastWords []byte

	// These go with the context's turn. mourned is set once a caller has been told of its end.
	count   atomic.Int64
	mourned bool
}

type program struct {
	argv   []string
	source []byte
}

// programs holds each language's, which takes longer to put together than a cell does to run.
var programs sync.Map

func programOf(language kernels.Language) program {
	found, known := programs.Load(language)
	if !known {
		argv, source := kernels.Command(language)
		found, _ = programs.LoadOrStore(language, program{argv, source})
	}
	return found.(program)
}

// start gives a context a new kernel, and does not wait for it to be ready. The caller has the turn.
func (in *Interpreter) start(ctx context.Context, s *slot) (*kernel, error) {
	program := programOf(s.Language)
	process, err := in.sandbox.Start(ctx, s.Language, program.argv, s.Dir)
	if err != nil {
		return nil, err
	} else if process.Preloaded || process.Builtin {
		program.source = nil
	}
	mark := newMark()
	greeting := slices.Concat(program.source, kernels.Encode(s.Language, kernels.Request{Mark: mark, Environ: process.Environ, Dir: s.Dir}))

	k := in.follow(process, s.Language, mark)
	go func() {
		if in.sandbox.Sleep(in.startPatience, k.settled) {
			k.kill(fmt.Sprint("it did not start within ", in.startPatience))
		}
	}()
	go func() {
		defer close(k.greeted)
		_, _ = k.Stdin.Write(greeting) // a failure shows as its end
	}()

	in.mu.Lock()
	deleted := s.deleted
	s.kernel = k
	in.mu.Unlock()
	if deleted {
		k.kill("its context was removed")
		return nil, noContext(s.ID)
	}
	return k, nil
}

func newMark() string {
	var random [16]byte
	_, _ = rand.Read(random[:]) // it never fails
	return hex.EncodeToString(random[:])
}

// follow reads a process as a kernel whose frames have a mark.
func (in *Interpreter) follow(process *Process, language kernels.Language, mark string) *kernel {
	k := &kernel{Process: process, language: language, greeted: make(chan struct{}), settled: make(chan struct{})}
	k.settle, k.Environ = sync.OnceFunc(func() { close(k.settled) }), nil
	life, end := context.WithCancel(context.Background())
	k.life = life
	for i := range k.outputs {
		k.outputs[i].init(k, i+1, mark, &in.assembling)
	}
	go func() {
		defer end()
		k.read(in.sandbox)
	}()
	return k
}

// read passes the kernel's outputs on until it has ended.
func (k *kernel) read(sandbox Sandbox) {
	gone := make(chan struct{})
	defer close(gone)
	// As a rule, an output ends because the kernel has. Else no cell could be seen to end.
	ended := sync.OnceFunc(func() {
		go func() {
			if sandbox.Sleep(time.Second, gone) {
				k.kill("it had closed its output")
			}
		}()
	})
	var stderr sync.WaitGroup
	stderr.Go(func() {
		k.outputs[1].copy(k.Stderr)
		ended()
	})
	k.outputs[0].copy(k.Stdout)
	ended()
	stderr.Wait()
	k.exit = k.Wait()
	// One that had ended by itself keeps its own cause. What was killed for memory may have been its child.
	if why := k.killed.Load(); why != nil && (k.exit.Outcome == receipt.Signaled || k.exit.Outcome == receipt.Memory) {
		k.exit = Exit{receipt.Canceled, receipt.ExitKilled, *why}
	}
	k.settle()
}

// kill ends the kernel. The first reason stands.
func (k *kernel) kill(why string) {
	if k.killed.CompareAndSwap(nil, &why) && k.life.Err() == nil {
		k.Kill()
	}
}

// overhear keeps the last of what may say why a kernel does not start.
func (k *kernel) overhear(data []byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.lastWords = append(k.lastWords, data[max(0, len(data)-maxLastWords):]...)
	k.lastWords = k.lastWords[max(0, len(k.lastWords)-maxLastWords):]
}

// isDud reports whether a kernel that has ended was preloaded, and ran nothing.
func (k *kernel) isDud() bool { return k.Preloaded && !k.ready.Load() && k.killed.Load() == nil }

// obituary says why a kernel has ended.
func (k *kernel) obituary() string {
	text := fmt.Sprintf("the %s kernel has ended: %s", k.language, k.exit.Why)
	k.mu.Lock()
	defer k.mu.Unlock()
	if said := strings.TrimSpace(string(k.lastWords)); said != "" && !k.ready.Load() {
		text += fmt.Sprintf(" (it said %q)", said)
	}
	return text
}
