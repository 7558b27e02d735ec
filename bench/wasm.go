//go:build linux

package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing/fstest"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/assemble"
)

// Each module prints the greeting, under a limit of wasmMemory.
const greeting, wasmMemory = "hello\n", 256 << 20

// wasm times a call of two modules, and weighs a crowd of interpreters.
func (b *suite) wasm() error {
	tiny, large, source := filepath.Join(b.dir, "tiny.wasm"), filepath.Join(b.dir, "go.wasm"), filepath.Join(b.dir, "hello.go")
	m := new(assemble.Module)
	err := errors.Join(
		os.WriteFile(tiny, m.Command(m.Print(assemble.I32(1), greeting)), 0o600),
		os.WriteFile(source, fmt.Appendf(nil, "package main\nimport \"fmt\"\nfunc main() { fmt.Print(%q) }", greeting), 0o600))
	if err != nil {
		return err
	}
	build := exec.Command("go", "build", "-o", large, source)
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	time.Sleep(3 * time.Second) // a file that has just changed is read at each call
	if err := b.wasmCalls("A module of one write", tiny); err != nil {
		return err
	} else if err := b.wasmCalls("Go's hello", large); err != nil {
		return err
	}
	return b.wasmCrowd()
}

// wasmCalls times a fresh instance of a module that has been compiled, from the call to its end.
// Through the supervisor that takes in the claim, the input's hash, the signed receipt and the log.
func (b *suite) wasmCalls(title, path string) error {
	ctx := context.Background()
	module, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	runtime := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfigCompiler().WithCloseOnContextDone(true).WithMemoryLimitPages(wasmMemory>>16))
	defer runtime.Close(ctx)
	wasi_snapshot_preview1.MustInstantiate(ctx, runtime)
	compiled, err := runtime.CompileModule(ctx, module)
	if err != nil {
		return err
	}
	dir, err := state.Open()
	if err != nil {
		return err
	}
	local := &supervisor.Supervisor{State: dir, Tiers: []tier.Tier{&wasm.Tier{Cache: dir.Compiled()}}}
	name := filepath.Base(path)
	c := contract.Contract{Tier: contract.WASM, Command: []string{name}, Input: []contract.Input{{Source: path}}, Limits: contract.Limits{Memory: wasmMemory}}
	s, err := b.startHotcell(name + "-server")
	if err != nil {
		return err
	}
	defer s.Stop()
	sent := c
	sent.Input = []contract.Input{{Source: name}}

	commands := []command{
		greets("Bare wazero", func(out io.Writer) error {
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			config := wazero.NewModuleConfig().WithName("").WithArgs(name).WithStdout(out).WithSysWalltime().WithSysNanotime().WithSysNanosleep().WithRandSource(rand.Reader)
			instance, err := runtime.InstantiateModule(ctx, compiled, config)
			if err != nil {
				return err
			}
			return instance.Close(ctx)
		}),
		greets("hotcell's supervisor", func(out io.Writer) error {
			sandbox, err := local.Provision(ctx, &c, supervisor.Results{})
			if err != nil {
				return err
			}
			sandbox.Run(ctx, supervisor.Stdio{Out: out, Err: io.Discard})
			if r := sandbox.Collect(ctx); r.ExitCode != 0 {
				return fmt.Errorf("exit code %d: %q", r.ExitCode, r.Messages)
			}
			return nil
		}),
		greets("A server, with the module sent each time", func(out io.Writer) error {
			_, err := s.Run(ctx, hotcell.Run{Contract: sent, Files: fstest.MapFS{name: {Data: module}}, Stdout: out})
			return err
		}),
	}
	// Turns are long, since one call leaves garbage and cold caches to the next.
	const turn = 20
	times := make([][]time.Duration, len(commands))
	for round := range 1 + max(b.runs/turn, 1) {
		for i, command := range commands {
			for range turn {
				began := time.Now()
				if err := command.do(); err != nil {
					return fmt.Errorf("%s: %w", command.name, err)
				} else if round > 0 {
					times[i] = append(times[i], time.Since(began))
				}
			}
		}
	}
	fmt.Printf("| %s, %.1f KiB | Median, ms | 95th percentile | Over bare wazero |\n|---|---|---|---|\n", title, float64(len(module))/1024)
	for i, command := range commands {
		median := percentile(times[i], 50)
		fmt.Printf("| %s | %.2f | %.2f | %+.2f |\n", command.name, median, percentile(times[i], 95), median-percentile(times[0], 50))
	}
	fmt.Println()
	return nil
}

// greets returns a command that fails unless call has written the greeting.
func greets(name string, call func(out io.Writer) error) command {
	return command{name: name, do: func() error {
		var out bytes.Buffer
		if err := call(&out); err != nil || out.String() != greeting {
			return errors.Join(fmt.Errorf("it printed %q", out.String()), err)
		}
		return nil
	}}
}
