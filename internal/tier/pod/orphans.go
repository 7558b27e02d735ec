//go:build linux

package pod

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/tier/pod/kube"
)

// A pod whose maker has died stops by itself: its containers exit when their stream ends, or when
// none comes. So no hotcell needs to know which others are alive, and none deletes a pod that runs.

const (
	sweepPeriod = time.Minute
	// margin leaves a maker that is alive the time to read why its pod ended.
	margin = 2 * fatePatience
)

// isOrphan goes by the API server's time, since replicas' clocks may differ.
func isOrphan(pod *kube.Pod, now time.Time) bool {
	since := pod.Metadata.CreationTimestamp
	patience, err := strconv.ParseInt(pod.Metadata.Annotations[patienceKey], 10, 32)
	switch {
	case err != nil || !pod.Metadata.DeletionTimestamp.IsZero():
		return false // hotcell did not make it, or it is going already
	case pod.Finished():
		for _, c := range pod.Containers() {
			if end := c.State.Terminated; end != nil && end.FinishedAt.After(since) {
				since = end.FinishedAt
			}
		}
	case pod.Status.Phase == "Pending":
		since = since.Add(time.Duration(patience) * time.Second)
	default:
		return false
	}
	return now.Sub(since) > margin
}

func (s *settings) sweep(ctx context.Context) (failures error) {
	ctx, cancel := context.WithTimeout(ctx, sweepPeriod)
	defer cancel()
	err := s.client.Each(ctx, labelKey+"="+labelValue, "status.phase!=Running", func(pod *kube.Pod, now time.Time) {
		if failures == nil && isOrphan(pod, now) {
			failures = s.client.Delete(ctx, pod.Metadata.Name)
		}
	})
	return errors.Join(err, failures)
}

// Tend implements [tier.Tending]. It does nothing where the tier is not set up.
func (t *Tier) Tend(ctx context.Context, failed func(error)) {
	s, err := t.settings()
	if err != nil {
		return
	}
	t.tended.Store(true)
	defer t.tended.Store(false)
	for {
		if err := s.sweep(ctx); err != nil && ctx.Err() == nil {
			failed(err)
		}
		select {
		case <-time.After(sweepPeriod):
		case <-ctx.Done():
			return
		}
	}
}
