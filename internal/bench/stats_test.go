package bench

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestPercentileIsTheNearestRank(t *testing.T) {
	countdown := func(n int) (values []float64) {
		for ; n > 0; n-- {
			values = append(values, float64(n))
		}
		return values
	}
	for _, c := range []struct{ n, p, want int }{
		{1, 50, 1}, {1, 95, 1}, {2, 50, 1}, {3, 50, 2}, {5, 0, 1}, {5, 100, 5}, {19, 95, 19}, {20, 95, 19}, {21, 95, 20}, {300, 50, 150}, {300, 95, 285},
	} {
		values := countdown(c.n)
		if got := Percentile(values, c.p); got != float64(c.want) {
			t.Errorf("percentile %d of 1 to %d is %v, want %d", c.p, c.n, got, c.want)
		}
		if !slices.Equal(values, countdown(c.n)) {
			t.Error("the values were reordered")
		}
	}
}

func TestARatioIsToTheMedianOfItsBase(t *testing.T) {
	base := summarize(in(time.Millisecond, []time.Duration{2 * time.Millisecond, time.Second, 1500 * time.Microsecond}))
	if want := (Summary{2, 1000, 3}); *base != want {
		t.Fatalf("got %+v, want %+v", *base, want)
	}
	if got, want := *summarize([]float64{10, 3, 3, 2}).over(base), (Summary{1.5, 5, 4}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestNumber(t *testing.T) {
	for value, want := range map[float64]string{0.034: "0.03", 0.996: "1.0", 14.74: "14.7", 99.96: "100", 1609.6: "1610"} {
		if got := Number(value); got != want {
			t.Errorf("%v is written %s, want %s", value, got, want)
		}
	}
}

func TestASlowTrialSitsOutRoundsEvenly(t *testing.T) {
	taken := func(pace Pace, each time.Duration) (rounds []int) {
		for round := range pace.Rounds {
			if pace.due(round, len(rounds), time.Duration(len(rounds))*each) {
				rounds = append(rounds, round)
			}
		}
		return rounds
	}
	for _, c := range []struct {
		pace Pace
		each time.Duration
		want []int
	}{
		{Pace{Rounds: 4}, time.Hour, []int{0, 1, 2, 3}},
		{Pace{Rounds: 4, Allowance: 4 * time.Second}, time.Second, []int{0, 1, 2, 3}},
		{Pace{Rounds: 8, Allowance: 8 * time.Second}, 2 * time.Second, []int{0, 2, 4, 6}},
		{Pace{Rounds: 12, Allowance: time.Second}, time.Hour, []int{0, 4, 8}},
		{Pace{Rounds: 1, Allowance: time.Second}, time.Hour, []int{0}},
	} {
		if got := taken(c.pace, c.each); !slices.Equal(got, c.want) {
			t.Errorf("at %+v, a trial of %v takes part in %v, want %v", c.pace, c.each, got, c.want)
		}
	}
}

func TestTurnsDropTheWarmUpAndAllOfATrialThatFails(t *testing.T) {
	broken := errors.New("broken")
	counter := func(failAt int) func() (int, error) {
		calls := 0
		return func() (int, error) {
			if calls++; calls == failAt {
				return 0, broken
			}
			return calls, nil
		}
	}
	got := InTurns(t.Context(), Pace{WarmUp: 2, Rounds: 3}, []func() (int, error){counter(0), counter(4)})
	if !slices.Equal(got[0].Samples, []int{3, 4, 5}) || got[0].Err != nil || got[1].Samples != nil || !errors.Is(got[1].Err, broken) {
		t.Errorf("got %+v", got)
	}

	ctx, cancel := context.WithCancel(t.Context())
	got = InTurns(ctx, Pace{Rounds: 3}, []func() (int, error){func() (int, error) { cancel(); return 1, nil }})
	if got[0].Samples != nil || !errors.Is(got[0].Err, context.Canceled) {
		t.Errorf("after an interruption, got %+v", got)
	}
}

func TestWhatIsNotMeasuredHasAReasonAndNoNumber(t *testing.T) {
	none := Figure{Status: Skipped, Reason: "no pandas: install it"}
	s := Subject{Name: "microvm", Emulated: true, Figures: map[Measure]*Figure{Pandas: new(none), PandasCell: new(none)}}
	got := strings.Join(append(s.Remarks(), s.Label(), s.Figures[Pandas].String(), s.Figures[CPU].String()), "|")
	if want := "pandas, pandas-cell skipped: no pandas: install it|microvm (emulated)|skipped|-"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
