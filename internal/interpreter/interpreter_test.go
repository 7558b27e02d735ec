package interpreter

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

func TestLanguages(t *testing.T) {
	for name, want := range map[string]kernels.Language{"": "python", "Python3\r\n\t": "python", "JS": "javascript", "ts": "typescript", "BASH": "bash", "r": "", "java": ""} {
		got, err := ParseLanguage(name)
		if got != want || want == "" && (!errors.Is(err, ErrNotFound) || !strings.Contains(err.Error(), "python, javascript, typescript or bash")) {
			t.Errorf("%q gave %q, %v", name, got, err)
		}
	}
}

func TestContextsStartWhenNeededAndAreBounded(t *testing.T) {
	inFake(t, obey, func(t *testing.T, f *fake) {
		match(t, fmt.Sprint(f.Contexts(), len(f.kernels())), "[{… python /home/} {… javascript /home/}] 0")
		f.expect("\uFEFFa", "[1]a")
		made, err := f.Create(t.Context(), "PY", "dir")
		match(t, fmt.Sprint(made, err), "{… python /home/dir} <nil>")
		match(t, fmt.Sprint(f.kernels()[1].greeting.Environ, f.kernels()[1].greeting.Dir), "[A=b]/home/dir")
		match(t, f.run(t.Context(), Cell{Code: "b", Context: made.ID}), "[1]b")
		match(t, f.run(t.Context(), Cell{Code: "c", Context: f.Contexts()[0].ID}), "[2]c")

		f.refuse = errors.New("no program")
		_, err = f.Create(t.Context(), "", "")
		match(t, fmt.Sprint(err, len(f.Contexts())), "no program 3")
		for f.refuse, err = nil, nil; err == nil; {
			_, err = f.Create(t.Context(), "", "")
		}
		if !errors.Is(err, ErrBusy) || len(f.Contexts()) != MaxContexts {
			t.Errorf("got %v with %d contexts", err, len(f.Contexts()))
		}
	})
}

func TestBadCellsAreRefusedBeforeAnythingStarts(t *testing.T) {
	inFake(t, obey, func(t *testing.T, f *fake) {
		for want, cell := range map[string]Cell{
			"both": {Context: "a", Language: "python"}, "no context": {Context: "a"}, "2 MiB": {Code: strings.Repeat("#", MaxCode+1)},
			"negative": {Timeout: -1}, "has an =": {Env: map[string]string{"A=B": "c"}}, "NUL": {Env: map[string]string{"A": "\x00"}},
		} {
			match(t, f.run(t.Context(), cell), "(…"+want+"…)")
		}
		match(t, fmt.Sprint(len(f.kernels())), "0")
	})
}

func TestACellThatCannotBeRecordedDoesNotRun(t *testing.T) {
	var ran []string
	inFake(t, func(k *fakeKernel, code string) { ran = append(ran, code); k.done() }, func(t *testing.T, f *fake) {
		f.unlogged = errors.New("no log")
		f.expect("a", "(no log)")
		f.unlogged = nil
		f.expect("b", "[1]")
		match(t, fmt.Sprint(ran), "[b]")
	})
}

func TestCellsTakeTurns(t *testing.T) {
	inFake(t, obey, func(t *testing.T, f *fake) {
		first := f.begin(t.Context(), Cell{Code: "nap"})
		impatient, leave := context.WithCancel(t.Context())
		left := f.begin(impatient, Cell{Code: "never"})
		leave()
		match(t, <-left, "[queued](context canceled)")
		var waiting []<-chan string
		for i := range MaxQueued {
			// The wait is no part of a timeout.
			waiting = append(waiting, f.begin(t.Context(), Cell{Code: fmt.Sprint(i), Timeout: time.Second}))
		}
		f.expect("one more", "(64 cells may wait…)")
		match(t, <-first, "[1]woke")
		for i, got := range waiting {
			match(t, <-got, fmt.Sprintf("[queued][%d]%d", i+2, i))
		}
	})
}

func TestInterruptsKeepTheKernel(t *testing.T) {
	inFake(t, obey, func(t *testing.T, f *fake) {
		match(t, f.run(t.Context(), Cell{Code: "spin", Timeout: time.Hour}), "[1][TimeoutError: the cell's timeout of 1h0m0s was reached. The context keeps its state.]")
		// The first signal overtakes this one.
		began := time.Now()
		got := f.begin(t.Context(), Cell{Code: "late"})
		match(t, fmt.Sprint(f.Interrupt(f.Contexts()[0].ID)), "<nil>")
		match(t, <-got+time.Since(began).String(), "[2][KeyboardInterrupt: …]200ms")

		ctx, hangUp := context.WithCancel(t.Context())
		got = f.begin(ctx, Cell{Code: "spin"})
		hangUp()
		match(t, <-got, "[3](context canceled)")
		err := f.Run(t.Context(), Cell{Code: "late"}, func(e Event) error { return map[Kind]error{Started: errors.New("full")}[e.Kind] })
		match(t, fmt.Sprint(err), "full")
		f.expect("a", "[queued][5]a")
		match(t, f.outcomes(), "timeout 124, canceled 130, canceled 130, canceled 130, exited 0, ")
	})
}

func TestASlowCallerCostsNoState(t *testing.T) {
	inFake(t, func(k *fakeKernel, code string) {
		for range 100 { // All that is on its way when the kernel obeys.
			k.print(1, "x")
		}
		obey(k, code)
	}, func(t *testing.T, f *fake) {
		for _, step := range [][2]string{{"", "[1]x…[TimeoutError: …keeps its state…was slow to take it.]"}, {"deaf", "[2]x…[DeadKernelError…]"}} {
			var got transcript
			err := f.Run(t.Context(), Cell{Code: step[0], Timeout: time.Second}, func(e Event) error {
				if e.Kind == Stdout {
					time.Sleep(3500 * time.Millisecond)
				}
				return got.emit(e)
			})
			match(t, fmt.Sprint(got.String(), err), step[1]+"<nil>")
		}
	})
}

func TestACellWhoseCallerHasLeftIsKilledOnlyOnDemand(t *testing.T) {
	inFake(t, obey, func(t *testing.T, f *fake) {
		for _, code := range []string{"nap", "deaf"} {
			ctx, hangUp := context.WithCancel(t.Context())
			f.begin(ctx, Cell{Code: code})
			hangUp()
			time.Sleep(time.Hour)
		}
		match(t, fmt.Sprint(len(f.kernels()), " ", f.outcomes()), "1 canceled 130, ")
		match(t, fmt.Sprint(f.Interrupt(f.Contexts()[0].ID)), "<nil>")
		time.Sleep(time.Minute)
		f.expect("a", "[1]hotcell: …ignored an interrupt…\na")
	})
}

func TestACellWhoseCallerHasLeftAnswersOnlyForItsOwnOutput(t *testing.T) {
	for name, c := range map[string]struct {
		act  func(k *fakeKernel)
		want string
	}{
		"none":          {func(*fakeKernel) {}, ""},
		"half a result": {func(k *fakeKernel) { k.pieces(result(9000), false) }, "canceled 130, "},
		"too much":      {func(k *fakeKernel) { k.print(1, strings.Repeat("x", 20_000)) }, "canceled 130, "},
	} {
		t.Run(name, func(t *testing.T) {
			inFake(t, func(k *fakeKernel, code string) {
				if code == "deaf" {
					time.Sleep(time.Minute)
					c.act(k)
				} else {
					k.pieces(result(9000), false)
				}
				obey(k, code)
			}, func(t *testing.T, f *fake) {
				f.maxOutput = 10_000
				other, _ := f.Create(t.Context(), "", "")
				f.begin(t.Context(), Cell{Context: other.ID, Code: "spin"})
				ctx, hangUp := context.WithCancel(t.Context())
				f.begin(ctx, Cell{Code: "deaf"})
				hangUp()
				time.Sleep(time.Hour)
				match(t, f.outcomes(), c.want)
				f.end()
			})
		})
	}
}

func TestALostStateIsToldOnce(t *testing.T) {
	inFake(t, obey, func(t *testing.T, f *fake) {
		f.expect("hog", "[1][OutOfMemoryError: the python kernel has ended: no memory. The context has lost its state…]")
		match(t, f.run(t.Context(), Cell{Code: "deaf", Timeout: time.Second}), "[1][DeadKernelError: the cell's timeout…ignored an interrupt for 5s…lost its state…]")

		ctx, hangUp := context.WithCancel(t.Context())
		got := f.begin(ctx, Cell{Code: "deaf"})
		hangUp()
		match(t, <-got, "[1](context canceled)")
		f.expect("a", "[queued][1]hotcell: …ignored an interrupt…without the state…\na")

		// Also after a cell that was refused.
		f.kernels()[3].die(Exit{receipt.Exited, 3, "exit status 3"})
		synctest.Wait()
		f.unlogged = errors.New("no log")
		f.expect("b", "(no log)")
		f.unlogged = nil
		f.expect("b", "[1]hotcell: the python kernel has ended: exit status 3…\nb")
		f.expect("c", "[2]c")
		match(t, f.outcomes(), "memory 137, timeout 124, canceled 130, exited 0, exited 0, exited 0, ")
	})
}

func TestRestartAndDelete(t *testing.T) {
	inFake(t, obey, func(t *testing.T, f *fake) {
		id := f.Contexts()[0].ID
		running, waiting := f.begin(t.Context(), Cell{Code: "deaf"}), f.begin(t.Context(), Cell{Code: "a"})
		match(t, fmt.Sprint(f.Restart(t.Context(), id)), "<nil>")
		match(t, <-running+<-waiting, "[1][DeadKernelError: …restarted…][queued][1]a")

		running, waiting = f.begin(t.Context(), Cell{Code: "deaf"}), f.begin(t.Context(), Cell{Code: "a"})
		match(t, fmt.Sprint(f.Delete(t.Context(), id)), "<nil>")
		match(t, <-running+<-waiting, "[2][DeadKernelError: …removed…][queued](the sandbox has no context…)")
		for _, err := range []error{f.Delete(t.Context(), id), f.Restart(t.Context(), ""), f.Interrupt(id)} {
			if !errors.Is(err, ErrNotFound) {
				t.Errorf("got %v", err)
			}
		}
		f.expect("b", "[1]b")
		match(t, fmt.Sprint(f.Contexts()), "[{… javascript /home/} {… python /home/}]")
	})
}

func TestAPauseCutsOffTheCallerAndNotTheCell(t *testing.T) {
	inFake(t, obey, func(t *testing.T, f *fake) {
		running, waiting := f.begin(t.Context(), Cell{Code: "nap"}), f.begin(t.Context(), Cell{Code: "a"})
		f.enter(errPaused)
		match(t, <-running+<-waiting, "[1](paused)[queued](paused)")
		f.expect("b", "(paused)")
		f.enter(nil)
		f.expect("c", "[queued][2]c")
		match(t, f.outcomes(), "exited 0, exited 0, ")

		running = f.begin(t.Context(), Cell{Code: "spin"})
		f.end()
		match(t, <-running, "[3](ended)")
	})
}

func TestAPreloadedKernelThatFailsIsReplacedOnce(t *testing.T) {
	inFake(t, obey, func(t *testing.T, f *fake) {
		ready, broken := f.greet, false
		f.greet = func(k *fakeKernel) {
			if k.cold && !broken {
				ready(k)
			} else {
				k.print(1, map[bool]string{true: "too old"}[broken])
				k.die(Exit{receipt.Exited, 1, "exit status 1"})
			}
		}
		f.preloaded = true
		f.expect("a", "[1]a")
		f.expect("b", "[2]b")
		f.preloaded = true
		_, err := f.Create(t.Context(), "", "")
		match(t, fmt.Sprint(err, len(f.kernels())), "<nil> 4")
		f.preloaded, broken = true, true
		_, err = f.Create(t.Context(), "", "")
		match(t, fmt.Sprint(err, len(f.kernels())), `the python kernel has ended: exit status 1 (it said "too old") 6`)
	})
}

func TestAPreloadedKernelDoesNotRunACellTwice(t *testing.T) {
	inFake(t, obey, func(t *testing.T, f *fake) {
		f.preloaded = true
		f.expect("hog", "[1][OutOfMemoryError…]")
		match(t, fmt.Sprint(len(f.kernels())), "1")
	})
}

func TestAMissingModuleGetsItsHint(t *testing.T) {
	inFake(t, func(k *fakeKernel, module string) {
		k.frame(1, `{"type":"error","name":"ModuleNotFoundError","value":"No module named '`+module+`'"}`)
		k.done()
	}, func(t *testing.T, f *fake) {
		f.expect("pandas", "[1][ModuleNotFoundError: No module named 'pandas': get it]")
		f.expect("other", "[2][ModuleNotFoundError: No module named 'other']")
		match(t, f.outcomes(), "exited 1, exited 1, ")
	})
}
