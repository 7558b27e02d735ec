package interpreter

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func result(size int) string { return `{"type":"result","text":"` + strings.Repeat("x", size) + `"}` }

func TestHostileKernels(t *testing.T) {
	for name, c := range map[string]struct {
		act       func(k *fakeKernel)
		maxOutput int64
		// next is what the cell after it gives.
		want, next string
	}{
		"a character in two writes, around a frame": {
			act:  func(k *fakeKernel) { k.print(1, "\xe2\x82"); k.frame(1, result(1)); k.print(1, "\xac\xff\xe2") },
			want: "[1][result x of 1]€\uFFFD\uFFFD", next: "[2]a",
		},
		"another's mark": {
			act:  func(k *fakeKernel) { k.print(1, "\x1e"+strings.Repeat("0", 32)+`{"type":"done"}`+"\n") },
			want: "[1]\x1e0…done\"}\n", next: "[2]a",
		},
		"frames that make no sense": {
			act: func(k *fakeKernel) {
				for _, frame := range []string{"", `{"type":"result","png":"?"}`, `{"type":"ready"}`, `{"type":"new"}`, strings.Repeat("[", 4000)} {
					k.frame(1, frame)
				}
			},
			want: "[1]hotcell: …malformed…\nhotcell: …base64…\nhotcell: …\n", next: "[2]a",
		},
		"results up to the limit": {
			act:  func(k *fakeKernel) { k.pieces(result(MaxResult), true); k.pieces(result(1<<20), true) },
			want: "[1]hotcell: a result was left out, since one may have 32 MiB…\n[result x… of 1048576]", next: "[2]a",
		},
		"a message with no end": {act: func(k *fakeKernel) { k.pieces(result(9000), false) }, want: "[1]", next: "[2]a"},
		"a vast error, and another": {
			act: func(k *fakeKernel) {
				k.pieces(`{"type":"error","name":"<`+strings.Repeat("é", 9000)+`>"}`, true)
				k.frame(1, `{"type":"error","name":"Second"}`)
			},
			want: "[1][<" + strings.Repeat("é", 22) + " [cut] " + strings.Repeat("é", 22) + ">: ]", next: "[2]a",
		},
		"output at the limit": {act: func(k *fakeKernel) { k.print(1, "1234") }, maxOutput: 4, want: "[1]1234", next: "[2]a"},
		"output past it": {
			act: func(k *fakeKernel) {
				k.print(2, "12345")
				time.Sleep(time.Millisecond) // or the result could overtake it
				k.frame(1, result(1))
				k.spin()
			},
			maxOutput: 4, want: "[1]1234[OutputLimitError: too much…]", next: "[2]a",
		},
		"a result past it": {
			act:       func(k *fakeKernel) { k.pieces(result(9000), true); k.spin() },
			maxOutput: 5000, want: "[1][OutputLimitError…]", next: "[2]a",
		},
		"small results past it": {
			act:       func(k *fakeKernel) { k.frame(1, result(30)); k.frame(1, result(31)); k.spin() },
			maxOutput: 100, want: "[1][result x… of 30][OutputLimitError…]", next: "[2]a",
		},
		"done twice on one output": {
			act:  func(k *fakeKernel) { k.frame(1, `{"type":"done"}`); k.frame(1, `{"type":"done"}`); <-k.exited },
			want: "[1][DeadKernelError: the cell's timeout…]", next: "[1]a",
		},
		"a closed output": {
			act:  func(k *fakeKernel) { k.print(1, "\x1e"); _ = k.outputs[1].Close(); <-k.exited },
			want: "[1]\x1e[DeadKernelError: …closed its output…]", next: "[1]a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			inFake(t, func(k *fakeKernel, code string) {
				if code == "" {
					time.Sleep(time.Millisecond) // or stderr could overtake the greeting
					c.act(k)
				}
				obey(k, code)
			}, func(t *testing.T, f *fake) {
				if c.maxOutput > 0 {
					f.maxOutput = c.maxOutput
				}
				match(t, f.run(t.Context(), Cell{Timeout: time.Hour}), c.want)
				f.expect("a", c.next)
			})
		})
	}
}

func TestWhatComesBetweenCellsIsDropped(t *testing.T) {
	inFake(t, obey, func(t *testing.T, f *fake) {
		f.expect("a", "[1]a")
		k := f.kernels()[0]
		k.print(1, strings.Repeat("noise", 1<<18))
		k.frame(1, result(1))
		k.done()
		k.pieces(result(1<<20), false)
		synctest.Wait()
		match(t, fmt.Sprint(f.assembling.own.Load()), "0")
		f.expect("b", "[2]b")
	})
}

func TestUnfinishedMessagesShareABound(t *testing.T) {
	most := result(MaxResult - 100)
	inFake(t, func(k *fakeKernel, _ string) { k.pieces(most, false); k.spin(); k.done() }, func(t *testing.T, f *fake) {
		var cells []<-chan string
		for range 3 {
			made, _ := f.Create(t.Context(), "", "")
			cells = append(cells, f.begin(t.Context(), Cell{Context: made.ID, Timeout: time.Second}))
		}
		if held := f.assembling.own.Load(); held < MaxResult || held > 2*MaxResult+maxFrame {
			t.Errorf("%d bytes are held", held)
		}
		for _, got := range cells {
			match(t, <-got, "[1][TimeoutError…]")
		}
	})
}

func TestATenantsSandboxesShareABound(t *testing.T) {
	inFake(t, func(k *fakeKernel, code string) {
		k.pieces(map[string]string{"small": result(500_000), "large": result(2 << 20), "latin": `{"type":"result","text":"` + strings.Repeat("\xff", 5000) + `"}`}[code], true)
		k.done()
	}, func(_ *testing.T, f *fake) {
		f.assembling.tenants.Add(8 * MaxResult)
		f.expect("small", "[1][result …]")
		f.expect("large", "[2]hotcell: a result was left out, since too many…")
		f.assembling.tenants.Add(-8 * MaxResult)
		f.expect("large", "[3][result …]")
		f.expect("latin", "[4]hotcell: a result was left out, since it is not UTF-8…")
	})
}

func TestAKernelThatDoesNotReadGetsNoSecondCell(t *testing.T) {
	inFake(t, obey, func(t *testing.T, f *fake) {
		f.greet = func(k *fakeKernel) {
			k.frame(1, `{"type":"ready"}`)
			time.Sleep(time.Second)
			k.done()
			<-k.exited
		}
		match(t, f.run(t.Context(), Cell{Timeout: time.Minute}), "[1][DeadKernelError…]")
	})
}

func TestAKernelThatNeverStartsIsKilled(t *testing.T) {
	inFake(t, obey, func(t *testing.T, f *fake) {
		f.greet = func(k *fakeKernel) { k.print(2, strings.Repeat("x", 1<<20)+"stuck"); <-k.exited }
		_, err := f.Create(t.Context(), "", "")
		match(t, err.Error(), `the python kernel has ended: it did not start within 1m0s (it said "`+strings.Repeat("x", maxLastWords-5)+`stuck")`)
	})
}
