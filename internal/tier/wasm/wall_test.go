package wasm

import (
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	. "github.com/hotcell-sandbox/hotcell/internal/tier/wasm/assemble" //nolint:revive // It is a notation.
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/budget"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/wasi"
)

const sigTerm = 15

// The busy ones end by themselves after some seconds, in case nothing else ends them.
func loop(*Module) Code         { return Times(0, 20_000, Times(1, 1_000_000)) }
func awaitInput(m *Module) Code { return m.Copy(I32(1), I32(0)) }
func flood(m *Module) Code      { return Times(0, 1000, m.Must(m.Write(I32(1), I32(0), I32(1<<16)))) }

func TestStdio(t *testing.T) {
	s, input := newSandbox(t, contract.Limits{}), strings.Repeat("more than a window ", 200_000)
	name := s.put(func(m *Module) Code { return Seq(awaitInput(m), m.Print(I32(2), "end"), m.Exit(I32(259))) })
	for merge, want := range map[bool][2]string{false: {input, "end"}, true: {input + "end", ""}} {
		c := command(name)
		c.Merge = merge
		p, err := s.Start(c)
		must(t, err)
		go func() {
			_, _ = io.WriteString(p.Stdin, input)
			_ = p.Stdin.CloseWrite()
		}()
		expectOutput(t, p.Stdout, want[0])
		expectOutput(t, p.Stderr, want[1])
		expectExit(t, p, wire.Exit{Code: 3})
	}
}

func TestASignalEndsAModuleWhateverItIsDoing(t *testing.T) {
	s := newSandbox(t, contract.Limits{})
	for name, write := range map[string]func(*Module) Code{
		"looping": loop, "reading": awaitInput, "writing": flood,
		"recursing": func(m *Module) Code { return m.Recurse(2, 32) },
		"sleeping":  func(m *Module) Code { return m.Sleep(time.Minute) },
		"filling": func(*Module) Code {
			return Seq(Drop(Grow(I32(256))), Times(0, 20_000, Fill(I32(0), I32(1), I32(256<<16))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := s.launch(write)
			time.Sleep(20 * time.Millisecond) // most often, it has then reached its wait
			must(t, p.Signal(sigResized), p.Signal(sigTerm))
			// A module that ran on to its end would also be reported as killed.
			eventually(t, "its end", func() bool { return s.Now().Pids == 0 || s.Now().CPUTime > 5*time.Second })
			if expectExit(t, p, wire.Exit{Signal: sigTerm}); s.Now().CPUTime > 5*time.Second {
				t.Errorf("it went on for %v", s.Now().CPUTime)
			}
		})
	}
}

func TestAStartFunctionIsHeldLikeAnyOther(t *testing.T) {
	s := newSandbox(t, contract.Limits{})
	p, err := s.Start(command(s.put(func(m *Module) Code {
		m.Extra = map[byte][]byte{8: {byte(m.Func("", loop(m)))}}
		return nil
	})))
	must(t, err)
	eventually(t, "it to be metered", func() bool { return s.Now().CPUTime > 5*time.Millisecond })
	_, err = s.Terminate()
	must(t, err, s.Settle())
	expectExit(t, p, wire.Exit{Signal: sigKill})
}

func TestAWriterWhoseReaderHasGoneIsKilled(t *testing.T) {
	p := newSandbox(t, contract.Limits{}).launch(flood)
	must(t, p.Stdout.Close())
	expectExit(t, p, wire.Exit{Signal: sigPipe})
}

func TestATrapIsASignal(t *testing.T) {
	s := newSandbox(t, contract.Limits{})
	for cause, c := range map[string]struct {
		code   Code
		signal uint8
	}{
		"unreachable":                 {Trap(), 6},
		"integer divide by zero":      {Drop(Op(0x6e, I32(1), Load(I32(100)))), 8},
		"out of bounds memory access": {Store(I32(-1), I32(0)), 11},
	} {
		p := s.launch(func(*Module) Code { return c.code })
		expectOutput(t, p.Stderr, "hotcell: wasm trap: "+cause+"\n")
		expectExit(t, p, wire.Exit{Signal: c.signal})
	}
}

func TestCommandsShareTheMemory(t *testing.T) {
	s := newSandbox(t, contract.Limits{Memory: 16 << 20})
	hold10MiB := func(m *Module) Code { return Seq(Drop(Grow(I32(160))), awaitInput(m)) }
	first := s.launch(hold10MiB)
	eventually(t, "the first to grow", func() bool { return s.Now().Memory > 10<<20 })
	if s.Usage().OutOfMemory {
		t.Error("one that fits was out of memory")
	}
	expectExit(t, s.launch(hold10MiB), wire.Exit{Signal: sigKill})
	if now, usage := s.Now(), s.Usage(); now.OOMKills != 1 || now.Pids != 1 || !usage.OutOfMemory || usage.Memory > 16<<20 {
		t.Errorf("the meters show %+v and %+v", now, usage)
	}
	must(t, first.Stdin.CloseWrite())
	expectExit(t, first, wire.Exit{})

	must(t, s.files.WriteFile("/tmp/scratch", make([]byte, 7<<20)))
	expectExit(t, s.launch(hold10MiB), wire.Exit{Signal: sigKill})
}

func TestSandboxesShareAPool(t *testing.T) {
	walls := &Tier{Cache: t.TempDir(), Pool: budget.NewMemory(30 << 20)}
	hold := func(pages int) func(*Module) Code {
		return func(m *Module) Code { return Seq(Drop(Grow(I32(pages))), awaitInput(m)) }
	}
	one, other := build(t, walls, newPlan(contract.Limits{Memory: 24 << 20})), build(t, walls, newPlan(contract.Limits{Memory: 24 << 20}))
	one.launch(hold(320))
	eventually(t, "the first to grow", func() bool { return one.Now().Memory > 20<<20 })
	for _, step := range []struct {
		pages   int
		starved bool
	}{{320, true}, {400, false}} {
		if expectExit(t, other.launch(hold(step.pages)), wire.Exit{Signal: sigKill}); other.Usage().Starved != step.starved {
			t.Errorf("after asking for %d pages, the meters show %+v", step.pages, other.Usage())
		}
	}
	if must(t, one.Destroy(), other.Destroy()); walls.Pool.Usage().Used != 0 {
		t.Errorf("with no sandbox left, the pool has %+v", walls.Pool.Usage())
	}
}

func TestPidsBoundsCommands(t *testing.T) {
	s := newSandbox(t, contract.Limits{Pids: 2})
	first, _ := s.launch(awaitInput), s.launch(awaitInput)
	if _, err := s.Start(command("1.wasm")); err == nil || !strings.Contains(err.Error(), "pids limit of 2") || !s.Usage().ForkRefused {
		t.Errorf("a third: %v", err)
	}
	must(t, first.Stdin.CloseWrite())
	expectExit(t, first, wire.Exit{})
	s.launch(awaitInput)
}

func TestFreezeAndHold(t *testing.T) {
	s := newSandbox(t, contract.Limits{})
	s.launch(loop)
	waiting := s.launch(func(m *Module) Code { return Seq(m.Must(m.Read(I32(0), I32(100), I32(1))), m.Put("woke", "x")) })
	expectStill := func() {
		t.Helper()
		before := s.Now().CPUTime
		if time.Sleep(50 * time.Millisecond); s.Now().CPUTime != before {
			t.Error("it went on running")
		}
	}
	must(t, s.wall.Freeze(true), waiting.Stdin.CloseWrite())
	expectStill()
	if _, err := s.files.Stat("/workspace/woke", false); err == nil {
		t.Error("input woke a frozen module")
	}
	must(t, s.wall.Freeze(false))
	expectExit(t, waiting, wire.Exit{})

	held := s.Hold()
	must(t, s.wall.Freeze(false))
	expectStill()
	if content, err := fs.ReadFile(held.Files, "workspace/woke"); string(content) != "x" || held.Loose || s.Settle() == nil {
		t.Errorf("it is held as %+v, with a file of %q, %v", held, content, err)
	}
	if _, err := s.Start(command("1.wasm")); !errors.Is(err, guest.ErrLost) {
		t.Errorf("the agent still answers: %v", err)
	}
}

func TestWhatCannotBeRun(t *testing.T) {
	s := newSandbox(t, contract.Limits{})
	must(t, s.files.WriteFile("/workspace/script", []byte("#!/bin/sh\n")), s.files.WriteFile("/workspace/cut", []byte("\x00asm\x01\x00\x00\x00\x01")))
	terminal, nowhere := command("x"), command("x")
	terminal.Terminal, nowhere.Dir = new(wire.Size), "/nowhere"
	for _, c := range []struct {
		command *wire.Command
		status  int
		words   string
	}{
		{command("/bin/bash", "-c", "true"), wire.NotFound, "the wasm tier has no shell"},
		{command("absent.wasm"), wire.NotFound, "an input"},
		{command("./script"), wire.CannotExecute, "container or gvisor"},
		{command("cut"), wire.CannotExecute, "cut short"},
		{command("/tmp"), wire.CannotExecute, "is a directory"},
		{terminal, wire.CannotExecute, "the wasm tier has no terminals"},
		{nowhere, wire.NoFolder, "no such file"},
	} {
		_, err := s.Start(c.command)
		if failure, ok := errors.AsType[*guest.ExecError](err); !ok || failure.Status != c.status || !strings.Contains(err.Error(), c.words) {
			t.Errorf("%s: got %#v, want %d and %q", c.command.Argv, err, c.status, c.words)
		}
	}
	library, err := s.Start(command(s.put(func(m *Module) Code { m.Extra = map[byte][]byte{7: nil}; return nil })))
	must(t, err)
	if said, _ := io.ReadAll(library.Stderr); !strings.Contains(string(said), "no _start") {
		t.Errorf("of a library it said %q", said)
	}
	expectExit(t, library, wire.Exit{Code: wire.CannotExecute})
}

func TestPlansThatAreRefused(t *testing.T) {
	walls, root, network := &Tier{Cache: t.TempDir()}, newPlan(contract.Limits{}), newPlan(contract.Limits{})
	root.Image.Account, network.Connections = image.AccountOf(contract.Root), true
	_, rootErr := walls.Prepare(root)
	_, networkErr := walls.Prepare(network)
	_, imageErr := walls.Owners(0)
	for _, err := range []error{rootErr, networkErr, imageErr} {
		if err == nil || !strings.Contains(err.Error(), " tier has no ") || !strings.Contains(err.Error(), "gvisor") {
			t.Errorf("got %v", err)
		}
	}
}

func TestPrograms(t *testing.T) {
	s := build(t, &Tier{Cache: t.TempDir(), Programs: map[string]Program{
		"patient": func(p *Process) error {
			interrupts := p.Interrupts()
			_, _ = io.WriteString(p.Stdout, strings.Join(p.Env, " "))
			<-interrupts
			return wasi.Exit(5)
		},
		"failing":   func(*Process) error { return errors.New("not installed") },
		"panicking": func(*Process) error { panic("a bug") },
	}}, newPlan(contract.Limits{}))

	p, err := s.Start(command("patient"))
	must(t, err)
	expectOutput(t, io.LimitReader(p.Stdout, 14), "PWD=/workspace")
	must(t, p.Signal(sigInt))
	expectExit(t, p, wire.Exit{Code: 5})

	for name, want := range map[string]string{"failing": "hotcell: not installed\n", "panicking": "hotcell: internal error: a bug\n"} {
		p, err := s.Start(command(name))
		must(t, err)
		expectOutput(t, p.Stderr, want)
		expectExit(t, p, wire.Exit{Code: 1})
	}
}

// BenchmarkRun is a sandbox's whole life, around a module that does nothing.
func BenchmarkRun(b *testing.B) {
	walls, module := &Tier{Cache: b.TempDir()}, new(Module).Command()
	for b.Loop() {
		built, err := walls.Prepare(newPlan(contract.Limits{}))
		must(b, err)
		channel, err := built.Build()
		must(b, err, built.(*wall).files.WriteFile("/tmp/module", module))
		client, err := guest.Connect(channel, time.Minute)
		must(b, err)
		p, err := client.Start(command("/tmp/module"))
		must(b, err)
		expectExit(b, p, wire.Exit{})
		_, err = client.Terminate()
		must(b, err, p.Drain(), built.Destroy())
	}
}
