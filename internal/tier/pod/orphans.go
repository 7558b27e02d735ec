//go:build linux

package pod

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/pod/kube"
)

// A pod whose maker has died stops by itself: its containers exit when their stream ends, or when
// none comes. But a workload may be able to stop its agent, so a replica, which knows who has died,
// also deletes the pods of the dead that still run.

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

func (s *settings) sweep(ctx context.Context, self *tier.Replica) (failures error) {
	ctx, cancel := context.WithTimeout(ctx, sweepPeriod)
	defer cancel()
	collect := func(labels, fields string, orphaned func(*kube.Pod, time.Time) bool) {
		err := s.client.Each(ctx, labelKey+"="+labelValue+labels, fields, func(pod *kube.Pod, now time.Time) {
			if ctx.Err() == nil && orphaned(pod, now) {
				failures = errors.Join(failures, s.client.Delete(ctx, pod.Metadata.Name))
			}
		})
		failures = errors.Join(failures, err)
	}
	collect("", "status.phase!=Running", isOrphan)
	if self != nil {
		// The API server leaves out those of the living, which are nearly all.
		living := strings.Join(append(self.Others(), self.ID), ",")
		collect(fmt.Sprintf(",%s=%s,%s notin (%s)", clusterKey, clusterLabel(self), replicaKey, living), "", func(pod *kube.Pod, _ time.Time) bool {
			maker := pod.Metadata.Labels[replicaKey]
			return maker != "" && pod.Metadata.DeletionTimestamp.IsZero() && !self.Alive(maker)
		})
	}
	return failures
}

// Tend implements [tier.Tending]. It does nothing where the tier is not set up.
func (t *Tier) Tend(ctx context.Context, self *tier.Replica, failed func(error)) {
	s, err := t.settings()
	if err != nil {
		return
	}
	t.tended.Store(true)
	defer t.tended.Store(false)
	for {
		if err := s.sweep(ctx, self); err != nil && ctx.Err() == nil {
			failed(err)
		}
		select {
		case <-time.After(sweepPeriod):
		case <-ctx.Done():
			return
		}
	}
}
