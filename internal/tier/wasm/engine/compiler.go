package engine

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/rewrite"
)

// compilerName is the argv[0] that makes a program which imports this package the compiler.
const compilerName = "hotcell-compile"

// refused is the exit code of a compiler that has said why on stdout.
const refused = 3

// A job is the compiler's one argument. The module comes on stdin, which then stays open.
type job struct {
	Dir    string
	Digest digest
	Size   int64
	Limits Limits
}

func init() {
	if len(os.Args) != 2 || os.Args[0] != compilerName {
		return
	}
	var j job
	err := json.Unmarshal([]byte(os.Args[1]), &j)
	if err == nil {
		err = j.run()
	}
	if err != nil {
		refuse(err)
	}
	os.Exit(0)
}

func refuse(err error) {
	fmt.Printf("%.500v", err)
	os.Exit(refused)
}

// compile has a child process make the entry dir. wazero's compiler cannot be stopped within
// a function, and its time and memory can grow much faster than the function does.
func (e *Engine) compile(ctx context.Context, s *scope, sum digest, content *io.SectionReader, dir string) error {
	for _, queue := range []turns{s.compiling, e.compilers} {
		if err := queue.take(ctx); err != nil {
			return err
		}
		defer queue.give()
	}
	var draft string
	err := os.MkdirAll(filepath.Dir(dir), 0o700)
	if err == nil {
		draft, err = os.MkdirTemp(filepath.Dir(dir), draftPrefix)
	}
	if err != nil {
		return fmt.Errorf("cannot write to %s: %w", cacheHint, withoutPath(err))
	}
	defer os.RemoveAll(draft)
	if err := (&job{draft, sum, content.Size(), e.limits}).delegate(ctx, io.NewSectionReader(content.Outer())); err != nil {
		return err
	}
	_ = os.Rename(draft, dir) // it fails if another process was first, whose entry is as good
	prune(filepath.Dir(dir), e.limits.Disk)
	return nil
}

// delegate has a child run the job, and returns once that is gone.
func (j *job) delegate(ctx context.Context, module io.Reader) error {
	ctx, cancel := context.WithTimeoutCause(ctx, j.Limits.CompileTime,
		fmt.Errorf("compiling it took over %v: make its largest functions smaller, or use the gvisor tier", j.Limits.CompileTime))
	defer cancel()
	self, err := executable()
	if err != nil {
		return err
	}
	argument, err := json.Marshal(j)
	if err != nil {
		return err
	}
	var said bytes.Buffer
	child := exec.CommandContext(ctx, self, string(argument))
	// It gets none of hotcell's variables, which may be secrets.
	child.Args[0], child.Env, child.Stdout = compilerName, []string{"GOMAXPROCS=2"}, &said
	stdin, err := child.StdinPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		return fmt.Errorf("cannot start the compiler: %w", withoutPath(err))
	}
	if n, _ := io.Copy(stdin, module); n < j.Size {
		_ = stdin.Close() // it says what is missing, unless it has ended
	}
	switch err := child.Wait(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case child.ProcessState.ExitCode() == refused:
		return errors.New(said.String())
	default:
		return fmt.Errorf("the compiler failed on it: %w", err)
	}
}

// executable returns this program, on Linux even if an upgrade has since replaced its file.
func executable() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

// run is the whole life of the child.
func (j *job) run() error {
	go j.watchMemory()
	binary := make([]byte, j.Size)
	// Another command of the sandbox could otherwise have one module cached as another.
	if _, err := io.ReadFull(os.Stdin, binary); err != nil || sha256.Sum256(binary) != j.Digest {
		return errors.New("it changed while it was being read")
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // it ends when hotcell does
		_ = os.RemoveAll(j.Dir)              // or else it is pruned
		os.Exit(1)
	}()
	rewritten, footprint, err := rewrite.Rewrite(binary)
	if err != nil {
		return err
	}
	var m manifest
	if _, err = compileInto(j.Dir, rewritten); err == nil {
		err = os.WriteFile(filepath.Join(j.Dir, moduleFile), rewritten, 0o600)
	}
	if err == nil {
		m, err = seal(j.Dir, footprint)
	}
	switch _, ours := errors.AsType[*os.PathError](err); {
	case ours:
		return fmt.Errorf("cannot write to %s: %w", cacheHint, withoutPath(err))
	case err != nil:
		return fmt.Errorf("it is not valid: %w", err)
	case m.Size > j.Limits.Compiled:
		return fmt.Errorf("it compiles to over %d MiB: use the gvisor tier", j.Limits.Compiled>>20)
	default:
		return nil
	}
}

// watchMemory ends the child once it holds too much. No rlimit does that for Go, or on every system.
func (j *job) watchMemory() {
	// Only what is live should count, so the collector works harder near the limit.
	debug.SetMemoryLimit(j.Limits.CompileMemory / 4 * 3)
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for range time.Tick(10 * time.Millisecond) {
		if metrics.Read(samples); int64(samples[0].Value.Uint64()-samples[1].Value.Uint64()) > j.Limits.CompileMemory {
			refuse(fmt.Errorf("compiling it took over %d MiB of memory: make its largest functions smaller, or use the gvisor tier", j.Limits.CompileMemory>>20))
		}
	}
}
