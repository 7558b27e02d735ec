package artifact

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Abandon removes what the Keep of a run that is known to be dead left half written.
// Content that it had finished is left to Prune.
func (s *Store) Abandon(ctx context.Context, tenant, runID string) error {
	t, err := spaceOf(tenant)
	if err != nil {
		return err
	}
	if !isName(runID) {
		return fmt.Errorf("%q is not a run's id", runID)
	}
	pending := t.pending() + runID + jsonSuffix
	run, _ := s.readManifest(ctx, pending) // without one, it wrote no content
	unfinished, err := s.unfinishedContent(ctx, t, run, pending)
	// The announcement goes last, so that this can be tried again.
	for _, prefix := range []string{t.runs() + runID + jsonSuffix + ".", pending} {
		objects, unlisted := s.bucket.List(ctx, prefix)
		unfinished, err = append(unfinished, objects...), errors.Join(err, unlisted)
	}
	for i := 0; i < len(unfinished) && err == nil; i++ {
		err = s.remove(ctx, unfinished[i].Key)
	}
	return err
}

// unfinishedContent returns the partial writes of a run's items that can be no other's. It aborts those that have no key yet.
func (s *Store) unfinishedContent(ctx context.Context, t space, run Run, own string) (found []Object, err error) {
	mine, shards := map[string]bool{}, map[string]bool{}
	for _, item := range run.Items {
		mine[item.SHA256], shards[t.shard(item.SHA256[:2])] = true, true
	}
	if len(mine) == 0 {
		return nil, nil
	}
	var candidates []Object
	for shard := range shards {
		objects, err := s.bucket.List(ctx, shard)
		if err != nil {
			return nil, err
		}
		candidates = append(candidates, objects...)
	}
	hidden, err := s.hiddenWrites(ctx, t)
	if err != nil {
		return nil, err
	}
	// Only now, since a Keep announces itself before it writes.
	others, err := s.bucket.List(ctx, t.pending())
	for _, other := range others {
		if other.Key != own && strings.HasSuffix(other.Key, jsonSuffix) {
			theirs, unread := s.readManifest(ctx, other.Key)
			if unread != nil && !isMissing(unread) {
				return nil, nil // what it is writing is unknown
			}
			for _, item := range theirs.Items {
				delete(mine, item.SHA256)
			}
		}
	}
	for _, object := range candidates {
		if isUnfinished(object.Key) && mine[digestOf(object.Key)] {
			found = append(found, object)
		}
	}
	if err == nil && len(hidden) > 0 {
		err = s.bucket.Abort(ctx, t.blobs(), func(o Object) bool { return hidden[o] && mine[digestOf(o.Key)] })
	}
	return found, err
}

// hiddenWrites returns the unfinished writes of a tenant's content that no listing shows.
func (s *Store) hiddenWrites(ctx context.Context, t space) (map[Object]bool, error) {
	all := map[Object]bool{}
	return all, s.bucket.Abort(ctx, t.blobs(), func(o Object) bool { all[o] = true; return false })
}
