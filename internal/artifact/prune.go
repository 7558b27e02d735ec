package artifact

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"
)

const (
	pruneEvery = time.Hour
	// abandoned is the age at which unfinished work is taken for a crash's.
	abandoned = 24 * time.Hour
)

// Pruned counts what a Prune removed.
type Pruned struct {
	Runs  int   `json:"runs"`
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
}

// PruneIfDue prunes at most once an hour, and otherwise reads one small object.
func (s *Store) PruneIfDue(ctx context.Context, now time.Time) error {
	var last time.Time
	// A time far in the future comes from a clock that has since been put right.
	if text, err := s.readAll(ctx, prunedKey); err == nil && json.Unmarshal(text, &last) == nil && now.Sub(last).Abs() < pruneEvery {
		return nil
	}
	_, err := s.Prune(ctx, now)
	return err
}

// Prune removes, for every tenant, the runs that have expired by now, the content
// that no other run keeps, and what a crash left a day ago.
func (s *Store) Prune(ctx context.Context, now time.Time) (Pruned, error) {
	// First, so that runs which end meanwhile do not all join in. On a full disk it
	// fails, and then pruning matters most.
	stampErr := s.writeJSON(ctx, prunedKey, now)
	p := pruner{Store: s, now: now}
	tenants, err := s.bucket.List(ctx, tenantsPrefix)
	for _, tenant := range tenants {
		if tenant.IsDir {
			err = errors.Join(err, p.prune(ctx, space(tenant.Key)))
		}
	}
	if stampErr != nil {
		stampErr = s.writeJSON(ctx, prunedKey, now)
	}
	if err = errors.Join(err, p.removeAbandoned(ctx, prunedKey+"."), stampErr); err != nil {
		err = fmt.Errorf("cannot prune the artifacts: %w", err)
	}
	return p.Pruned, err
}

// PruneTenant is [Store.Prune] for one tenant.
func (s *Store) PruneTenant(ctx context.Context, tenant string, now time.Time) error {
	t, err := spaceOf(tenant)
	if err != nil {
		return err
	}
	return (&pruner{Store: s, now: now}).prune(ctx, t)
}

type pruner struct {
	*Store
	Pruned
	now time.Time

	kept map[string]bool   // The keys of the content that the tenant's runs may need.
	read map[string]string // The versions of the manifests that kept covers.
}

func (p *pruner) prune(ctx context.Context, t space) error {
	p.kept, p.read = map[string]bool{}, map[string]string{}
	// Before the mark, since a Keep announces itself before it writes.
	hidden, err := p.hiddenWrites(ctx, t)
	if err = errors.Join(err, p.removeAbandoned(ctx, t.doomed()), p.removeAbandoned(ctx, t.pending()), p.mark(ctx, t)); err == nil && len(hidden) > 0 {
		// Not every bucket tells the age of one.
		err = p.bucket.Abort(ctx, t.blobs(), func(o Object) bool {
			return hidden[o] && (!p.kept[o.Key] || !o.ModTime.IsZero() && p.now.Sub(o.ModTime) >= abandoned)
		})
	}
	if err != nil {
		return err
	}
	unused, err := p.findUnused(ctx, t)
	if err != nil || len(unused) == 0 {
		return err
	}
	var digests []string
	for _, object := range unused {
		digests = append(digests, digestOf(object.Key))
	}
	// By the wall clock, which goes on while the machine sleeps.
	deadline := time.Now().Round(0).Add(abandoned / 2)
	announcement := t.doomed() + rand.Text() + jsonSuffix
	if err := p.writeJSON(ctx, announcement, digests); err != nil {
		return err
	}
	err = p.mark(ctx, t)
	for _, object := range unused {
		if err == nil && !p.kept[object.Key] && time.Now().Before(deadline) {
			err = errors.Join(context.Cause(ctx), p.removeCounted(ctx, object))
		}
	}
	// A removal that had no answer may still be made, so the announcement stays until it is abandoned.
	if errors.Is(err, ErrBucket) || err != nil && ctx.Err() != nil {
		return err
	}
	return errors.Join(err, p.remove(context.WithoutCancel(ctx), announcement))
}

// mark adds what the tenant's manifests need to p.kept, and removes expired ones.
func (p *pruner) mark(ctx context.Context, t space) error {
	// Keep writes to runs before it clears pending, so this order misses neither.
	for _, prefix := range []string{t.pending(), t.runs()} {
		objects, err := p.bucket.List(ctx, prefix)
		if err != nil {
			return err
		}
		for _, object := range objects {
			if object.Version != "" && p.read[object.Key] == object.Version {
				continue
			}
			p.read[object.Key] = object.Version
			if err := p.markManifest(ctx, t, object, prefix == t.runs()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pruner) markManifest(ctx context.Context, t space, object Object, finished bool) error {
	run, err := Run{}, errDamaged
	if strings.HasSuffix(object.Key, jsonSuffix) {
		run, err = p.readManifest(ctx, object.Key)
	}
	switch {
	case errors.Is(err, errDamaged):
		return p.removeIfAbandoned(ctx, object)
	case isMissing(err):
		return nil
	case err != nil:
		return err // What it needs is unknown, so no content may go.
	case finished && !run.Expires.After(p.now):
		p.Runs++
		return p.remove(ctx, object.Key)
	}
	for _, item := range run.Items {
		p.kept[t.blob(item.SHA256)], p.kept[t.ownCopy(item.SHA256, run.ID)] = true, true
	}
	return nil
}

// findUnused lists shard by shard, so that a busy Keep seldom disturbs a listing.
func (p *pruner) findUnused(ctx context.Context, t space) (unused []Object, err error) {
	shards, err := p.bucket.List(ctx, t.blobs())
	if err != nil {
		return nil, err
	}
	for _, shard := range shards {
		objects, err := p.bucket.List(ctx, shard.Key)
		for _, object := range objects {
			if isUnfinished(object.Key) {
				err = errors.Join(err, p.removeIfAbandoned(ctx, object))
			} else if !object.IsDir && !p.kept[object.Key] {
				unused = append(unused, object)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return unused, nil
}

// isUnfinished reports whether a key among the content is a write that
// has not ended. No digest or run's id has a second dot.
func isUnfinished(key string) bool { return strings.Count(path.Base(key), ".") > 1 }

func digestOf(key string) string {
	digest, _, _ := strings.Cut(path.Base(key), ".")
	return digest
}

func (p *pruner) removeAbandoned(ctx context.Context, prefix string) error {
	objects, err := p.bucket.List(ctx, prefix)
	for _, object := range objects {
		err = errors.Join(err, p.removeIfAbandoned(ctx, object))
	}
	return err
}

func (p *pruner) removeIfAbandoned(ctx context.Context, object Object) error {
	if object.IsDir || p.now.Sub(object.ModTime) < abandoned {
		return nil
	}
	return p.removeCounted(ctx, object)
}

func (p *pruner) removeCounted(ctx context.Context, object Object) error {
	err := p.remove(ctx, object.Key)
	if err == nil {
		p.Files++
		p.Bytes += object.Size
	}
	return err
}

// readDoomed returns the digests whose content a Prune may yet delete.
func (s *Store) readDoomed(ctx context.Context, t space) (map[string]bool, error) {
	objects, err := s.bucket.List(ctx, t.doomed())
	if err != nil {
		return nil, err
	}
	doomed := map[string]bool{}
	for _, object := range objects {
		data, err := s.readAll(ctx, object.Key)
		if err != nil && !isMissing(err) {
			return nil, err
		}
		// A list that is not whole belongs to a Prune that has still to read pending.
		var digests []string
		_ = json.Unmarshal(data, &digests)
		for _, digest := range digests {
			doomed[digest] = true
		}
	}
	return doomed, nil
}
