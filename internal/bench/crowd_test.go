//go:build linux

package bench

import (
	"math"
	"slices"
	"testing"
	"time"
)

func TestWeightsWithinTheNoiseAreNotReported(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		batches []batch
		want    []float64
	}{
		{[]batch{{10, 30 * mib, mib}, {5, 20 * mib, 50 * mib}, {10, -10 * mib, 0}}, []float64{3, 4, -1}},
		{[]batch{{10, 30 * mib, 8 * mib}, {10, 30 * mib, 9 * mib}, {10, 30 * mib, 0}}, nil},
		{[]batch{{10, 0, 0}}, nil},
		{[]batch{{10, -mib, 0}}, nil},
	} {
		if got, err := weightsOf(c.batches); !slices.Equal(got, c.want) || (err == nil) != (c.want != nil) {
			t.Errorf("%v gives %v and %v, want %v", c.batches, got, err, c.want)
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
