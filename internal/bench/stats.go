package bench

import (
	"slices"
	"time"
)

// Tail is the percentile that stands for the slow end of a sample.
const Tail = 95

// Percentile returns the least of the values that p percent of them do not exceed, so a
// figure is always one that was observed. There must be a value.
func Percentile[T float64 | time.Duration](values []T, p int) T {
	rank := (len(values)*p + 99) / 100
	return slices.Sorted(slices.Values(values))[max(rank, 1)-1]
}

// A Summary describes a sample. The tail of fewer than 20 values is the worst of them.
type Summary struct {
	Median  float64 `json:"median"`
	Tail    float64 `json:"p95"`
	Samples int     `json:"samples"`
}

func summarize(values []float64) *Summary {
	return &Summary{Percentile(values, 50), Percentile(values, Tail), len(values)}
}

// over returns the summary as a multiple of another's median.
func (s *Summary) over(base *Summary) *Summary {
	return &Summary{s.Median / base.Median, s.Tail / base.Median, s.Samples}
}

// in returns times as numbers of a unit.
func in(unit time.Duration, times []time.Duration) (values []float64) {
	for _, t := range times {
		values = append(values, float64(t)/float64(unit))
	}
	return values
}
