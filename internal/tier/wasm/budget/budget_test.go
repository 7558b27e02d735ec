package budget

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"
)

func TestMemoryRefusesWhatDoesNotFit(t *testing.T) {
	m := NewMemory(100)
	if !m.Take(60) || m.Take(41) || m.Take(1<<63-1) || !m.Take(40) {
		t.Errorf("wrong answers, leaving %+v", m.Usage())
	}
	m.Give(70)
	if got, want := m.Usage(), (MemoryUsage{Used: 30, Peak: 100, Refusals: 2}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAccountsShareAPool(t *testing.T) {
	pool := NewMemory(100)
	a, b := NewMemory(80).Within(pool), NewMemory(80).Within(pool)
	if !a.Take(70) || a.Take(11) || b.Take(31) || a.Usage().Starved || !b.Usage().Starved {
		t.Errorf("wrong answers, leaving %+v and %+v", a.Usage(), b.Usage())
	}
	if a.Give(70); !b.Take(80) || pool.Usage().Used != 80 {
		t.Errorf("the pool has %+v", pool.Usage())
	}
	b.Leave()
	if b.Give(80); pool.Usage().Used != 0 {
		t.Errorf("after the last has left, the pool has %+v", pool.Usage())
	}
}

// spin yields until ctx is done, and counts its turns.
func spin(ctx context.Context, cpu *CPU, turns *atomic.Int64, ended chan<- error) {
	thread := Thread{CPU: cpu}
	err := thread.Run(ctx)
	for ; err == nil; err = thread.Yield(ctx) {
		turns.Add(1)
	}
	ended <- err
}

func TestThreadsShareTheRate(t *testing.T) {
	const rate, threads = 0.1, 3
	cpu, began, ended := NewCPU(rate), time.Now(), make(chan error)
	ctx, cancel := context.WithCancel(t.Context())
	for range threads {
		go spin(ctx, cpu, new(atomic.Int64), ended)
	}
	const work = 100 * time.Millisecond
	for used := time.Duration(0); used < work; used, _ = cpu.Usage() {
		time.Sleep(time.Millisecond)
	}
	// Half is allowed for the burst, and for each thread's last turn by a coarse clock.
	if took := time.Since(began); took.Seconds() < work.Seconds()/rate/2 {
		t.Errorf("%v of CPU time at a rate of %v took %v", work, rate, took)
	}
	cancel()
	for range threads {
		<-ended
	}
}

func TestBusyThreadsTakeTurns(t *testing.T) {
	cpu, ended := NewCPU(0), make(chan error)
	ctx, cancel := context.WithCancel(t.Context())
	turns := make([]atomic.Int64, 3*cap(seats()))
	for i := range turns {
		go spin(ctx, cpu, &turns[i], ended)
	}
	for i, deadline := 0, time.Now().Add(time.Minute); i < len(turns); time.Sleep(time.Millisecond) {
		cpu.mu.Lock()
		running := cpu.running
		cpu.mu.Unlock()
		if running > cap(seats()) || time.Now().After(deadline) {
			t.Fatalf("%d hold a thread of the host, and %d of %d have had a turn", running, i, len(turns))
		} else if turns[i].Load() > 0 {
			i++
		}
	}
	cancel()
	for range turns {
		<-ended
	}
}

func TestRestIsNotCounted(t *testing.T) {
	thread := Thread{CPU: NewCPU(0)}
	for range 2 {
		if err := thread.Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		thread.Rest()
		time.Sleep(100 * time.Millisecond)
	}
	if used := thread.Used(); used > 50*time.Millisecond {
		t.Errorf("it used %v", used)
	}
}

func TestFreeze(t *testing.T) {
	cpu, ended, cause := NewCPU(0), make(chan error), errors.New("killed")
	var turns atomic.Int64
	ctx, kill := context.WithCancelCause(t.Context())
	go spin(ctx, cpu, &turns, ended)
	for range 2 {
		cpu.Thaw()
		for before := turns.Load(); turns.Load() == before; {
			time.Sleep(time.Millisecond)
		}
		if !cpu.Freeze(time.Minute) {
			t.Fatal("it did not stop")
		}
		before := turns.Load()
		if time.Sleep(20 * time.Millisecond); turns.Load() != before {
			t.Fatal("it ran while it was frozen")
		}
	}
	if kill(cause); !errors.Is(<-ended, cause) {
		t.Error("a frozen thread did not end with the cause")
	}
}

func TestFreezeReportsAThreadThatDoesNotYield(t *testing.T) {
	thread := Thread{CPU: NewCPU(0)}
	if err := thread.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	defer thread.Rest()
	if thread.CPU.Freeze(time.Millisecond) {
		t.Error("it was said to have stopped")
	}
}
