package admission

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

var one = Amount{Sandboxes: 1}

func newQueue(host Amount, queue int, quota Quota) *Queue {
	q := new(Queue)
	q.SetRules(Rules{Host: host, Queue: queue, Wait: time.Minute, Quota: func(string) Quota { return quota }})
	return q
}

type result struct {
	release func()
	err     error
}

// ask returns once the request has been decided, or is waiting.
func ask(ctx context.Context, q *Queue, tenant string, need Amount) chan result {
	decided := make(chan result, 1)
	go func() {
		release, err := q.Admit(ctx, tenant, need)
		decided <- result{release, err}
	}()
	synctest.Wait()
	return decided
}

func TestRoomGoesToWhoeverHasLeast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(Amount{Sandboxes: 4}, 100, Quota{})
		var greedy []chan result
		for range 50 {
			greedy = append(greedy, ask(t.Context(), q, "greedy", one))
		}
		modest := []chan result{ask(t.Context(), q, "modest", one), ask(t.Context(), q, "modest", one), ask(t.Context(), q, "modest", one)}
		for _, held := range greedy[:4] {
			(<-held).release()
		}
		synctest.Wait()
		if got := fmt.Sprint(len(modest[0]), len(modest[1]), len(modest[2]), len(greedy[4]), len(greedy[5]), len(greedy[6])); got != "1 1 0 1 1 0" {
			t.Errorf("admitted %s", got)
		}
	})
}

func TestALargeRequestHoldsUpOnlyThoseWhoHaveMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, sized := newQueue(Amount{Memory: 10}, 100, Quota{}), func(n int64) Amount { return Amount{Memory: n} }
		first := ask(t.Context(), q, "rich", sized(6))
		large := ask(t.Context(), q, "large", sized(5))
		more, small := ask(t.Context(), q, "rich", sized(1)), ask(t.Context(), q, "small", sized(1))
		if len(large) != 0 || len(more) != 0 || len(small) != 1 {
			t.Errorf("admitted %d %d %d", len(large), len(more), len(small))
		}
		if (<-first).release(); (<-large).err != nil || (<-more).err != nil {
			t.Error("room that was given back went unused")
		}
		if err := (<-ask(t.Context(), q, "large", sized(11))).err; !errors.Is(err, ErrTooLarge) {
			t.Errorf("got %v", err)
		}
	})
}

func TestTheLongestLineGivesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(one, 3, Quota{})
		var greedy []chan result
		for range 5 {
			greedy = append(greedy, ask(t.Context(), q, "greedy", one))
		}
		late := ask(t.Context(), q, "late", one)
		if !errors.Is((<-greedy[4]).err, ErrFull) || !errors.Is((<-greedy[3]).err, ErrFull) || len(late)+len(greedy[2]) > 0 {
			t.Error("the wrong ones were turned away")
		}
		began := time.Now()
		if err := (<-late).err; !errors.Is(err, ErrFull) || time.Since(began) != time.Minute || !strings.Contains(err.Error(), "1 sandboxes") {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestThoseWhoWaitElsewhereAreBoundedToo(t *testing.T) {
	q := newQueue(one, 2, Quota{})
	var refused []bool
	for _, name := range []string{"greedy", "greedy", "greedy", "late", "late"} {
		_, err := q.Detain(name)
		refused = append(refused, errors.Is(err, ErrFull))
	}
	if got := fmt.Sprint(refused, q.Uses()["greedy"].Waiting); got != "[false false true false true] 2" {
		t.Errorf("got %s", got)
	}
}

func TestRateAndPressure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, began := new(Queue), time.Now()
		q.SetRules(Rules{Queue: 10, Wait: time.Minute, Quota: func(string) Quota { return Quota{Rate: 2} }, Pressed: func() string {
			return map[bool]string{true: "short of memory"}[time.Since(began) < time.Second]
		}})
		for range 6 {
			if _, err := q.Admit(t.Context(), "ann", one); err != nil {
				t.Fatal(err)
			}
		}
		// One second of pressure, two at once, and then two a second.
		if took := time.Since(began).Round(100 * time.Millisecond); took != 3*time.Second {
			t.Errorf("took %v", took)
		}
	})
}

func TestNoBoundIsEverPassedAndNothingLeaks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host, quota := Amount{Sandboxes: 10, Memory: 30}, Quota{Amount: Amount{Sandboxes: 5, MilliCPUs: 12}}
		q, random := newQueue(host, 40, quota), rand.New(rand.NewPCG(1, 2))
		var callers sync.WaitGroup
		for range 2000 {
			tenant, need := fmt.Sprint(random.IntN(4)), Amount{Sandboxes: 1, Memory: random.Int64N(8), MilliCPUs: random.Int64N(6)}
			patience, use := time.Duration(random.IntN(90))*time.Second, time.Duration(random.IntN(20))*time.Second
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				if release, err := q.Admit(ctx, tenant, need); err == nil {
					time.Sleep(use)
					release()
					release()
				}
			})
			time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
			var total Amount
			for name, u := range q.Uses() {
				if total = total.plus(u.Amount, 1); u.over(quota.Amount)+total.over(host) != "" {
					t.Fatalf("%s has %+v, of %+v", name, u, total)
				}
			}
		}
		callers.Wait()
		for name, u := range q.Uses() {
			if u != (Use{}) {
				t.Errorf("%s is left with %+v", name, u)
			}
		}
	})
}
