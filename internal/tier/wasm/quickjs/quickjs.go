// Package quickjs runs JavaScript in the wasm tier: as a kernel that speaks the protocol of package
// kernels, and as a command. The module is the WASI reactor of npm's quickjs-wasi.
//
// All that looks like Node is JavaScript inside the instance, and is no control. The wall is the
// instance's memory and the few functions of functions.go and files.go, which give a cell that has
// taken QuickJS over no more than a WASI program has.
package quickjs

import (
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/engine"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/quickjs/rewrite"
)

// Command is the program's name.
const Command = "qjs"

// KernelFlag is the one argument that makes it a kernel.
const KernelFlag = "--hotcell-kernel"

// maxProgram bounds the text of a command's program.
const maxProgram = 16 << 20

// Program returns the command, given a way to read the module.
func Program(read func() ([]byte, error)) wasm.Program {
	module, shared := &engine.Builtin{Read: read, Imports: defineImports}, new(library)
	return func(p *wasm.Process) (err error) {
		defer recoverFault(&err)
		r := &runner{ctx: p.Context(), process: p, module: module, library: shared}
		defer r.giveBack()
		if slices.Equal(p.Args[1:], []string{KernelFlag}) {
			return r.serve()
		}
		return r.runProgram(p.Args[1:])
	}
}

// runProgram runs one until it has no more to do.
func (r *runner) runProgram(args []string) error {
	filename, argv, source, err := r.readProgram(args)
	if err != nil {
		return err
	}
	r.stdin = r.process.Stdin
	if err := r.boot(options{Environ: r.process.Env, Dir: r.process.Dir, Argv: append([]string{Command}, argv...), IsProgram: true}); err != nil {
		return err
	}
	// It ends by the host's exit function.
	r.run(r.rewritten(source, rewrite.File), filename, nil)
	return errors.New("the program has ended with no status")
}

func (r *runner) readProgram(args []string) (filename string, argv []string, source string, err error) {
	var text []byte
	switch {
	case len(args) >= 2 && args[0] == "-e":
		return "<eval>", args[2:], args[1], nil
	case len(args) == 0 || args[0] == "-":
		filename, argv = "<stdin>", args
		text, err = r.readAll(r.process.Stdin)
	case len(args[0]) > 0 && args[0][0] == '-':
		return "", nil, "", fmt.Errorf("usage: %s FILE|-|-e CODE [ARG...]", Command)
	default:
		if filename = args[0]; !path.IsAbs(filename) {
			filename = path.Join(r.process.Dir, filename)
		}
		argv = append([]string{filename}, args[1:]...)
		text, err = r.readSource(filename)
	}
	if err != nil {
		err = fmt.Errorf("cannot read %.200s: %w", filename, err)
	}
	return filename, argv, string(text), err
}

func (r *runner) readAll(from io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(charged{r, from}, maxProgram+1))
	if len(text) > maxProgram {
		return nil, fmt.Errorf("a program may have %d MiB: move its data to a file of its own", maxProgram>>20)
	}
	return text, err
}
