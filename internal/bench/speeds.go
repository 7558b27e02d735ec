//go:build linux

package bench

import (
	"context"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/bench/workload"
)

// speeds has each subject run the workloads, which time themselves, so that no start is counted.
func (r *run) speeds() {
	measures := []Measure{SystemCall, Files, CPU}
	native := map[Measure]*Summary{}
	sample(r, measures, func(s *subject) (func(context.Context) (workload.Times, error), error) {
		return func(ctx context.Context) (workload.Times, error) {
			var out output
			if _, err := s.run(ctx, &out, s.speeds...); err != nil {
				return workload.Times{}, err
			}
			return workload.Read(out.text)
		}, nil
	}, func(s *subject, samples []workload.Times) {
		for i, m := range measures {
			var each []float64
			for _, times := range samples {
				each = append(each, float64(times[i].Took)/float64(time.Microsecond)/float64(times[i].Steps))
			}
			f := &Figure{Status: Measured, Unit: "µs", Summary: summarize(each)}
			if s.Name == Native {
				native[m] = f.Summary
			}
			if native[m] == nil {
				r.fail(s, skip("the workload did not run natively, so it has no ratio: mend that first"), m)
				continue
			}
			f.Ratio = f.over(native[m])
			r.record(s, m, f)
		}
	})
}
