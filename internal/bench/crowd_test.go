//go:build linux

package bench

import (
	"math"
	"testing"
	"time"
)

func TestWeightsThatDisagreeAreNotReported(t *testing.T) {
	for _, c := range []struct {
		weights []float64
		want    bool
	}{
		{[]float64{2.9, 3, 3.1, 3, 2.8}, true},
		{[]float64{-1, 3, 3.1, 9, 2.8}, true},
		{[]float64{-9, 0.2, 3, 3.1, 3}, false},
		{[]float64{3, 3, 3, 20, 40}, false},
		{[]float64{0, 0, 0}, false},
		{nil, false},
	} {
		if err := credible(c.weights, byCount); (err == nil) != c.want {
			t.Errorf("%v: got %v", c.weights, err)
		}
	}
}

func TestACrowdIsBounded(t *testing.T) {
	later := time.Now().Add(time.Hour)
	for _, want := range []struct {
		deadline time.Time
		floor    int64
		added    int
		bound    string
	}{{later, 0, 3, byCount}, {time.Now(), 0, 1, byTime}, {later, math.MaxInt64, 0, byMemory}} {
		c := &crowd{subject: (&lab{ctx: t.Context(), dir: t.TempDir()}).native()}
		added, bound, err := c.grow(3, want.deadline, want.floor)
		if c.disperse(); err != nil || added != want.added || len(c.members) != added || bound != want.bound {
			t.Errorf("got %d, bound by %s, and %v: want %d, bound by %s", added, bound, err, want.added, want.bound)
		}
	}
}
