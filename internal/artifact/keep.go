package artifact

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

// Keep stores a run's items until expires. open gives an item's content, which is
// checked against its size and hash. It is called for one item at a time, and not
// for content that the tenant has already.
//
// An item that fails is left out and reported, and the others are kept. A later Keep
// for a run adds to those that have not expired, and gives them all its expiry. Two for
// one run must not overlap.
func (s *Store) Keep(ctx context.Context, tenant, runID string, expires time.Time, items []Item, open func(Item) (io.ReadCloser, error)) error {
	t, err := spaceOf(tenant)
	if err != nil {
		return err
	}
	if !isName(runID) {
		return fmt.Errorf("%q is not a run's id; use letters, digits, - and _", runID)
	}
	earlier, err := s.Run(ctx, tenant, runID)
	if err != nil && !errors.Is(err, ErrNotFound) && !errors.Is(err, errDamaged) {
		return fmt.Errorf("cannot keep the artifacts: %w", err)
	}
	earlier.ID, earlier.Expires = runID, expires.UTC()
	var lost losses
	if items = lost.sift(items, Item.validate); len(items)+len(earlier.Items) == 0 {
		return lost.err()
	}

	pending := t.pending() + runID + jsonSuffix
	if err := s.writeJSON(ctx, pending, earlier.with(items)); err != nil {
		return fmt.Errorf("cannot keep the artifacts: %w", err)
	}
	doomed, err := s.readDoomed(ctx, t)
	if err != nil {
		return fmt.Errorf("cannot keep the artifacts: %w", err)
	}
	buffer := make([]byte, 128<<10)
	var last error
	items = lost.sift(items, func(item Item) error {
		key := t.blob(item.SHA256)
		if doomed[item.SHA256] {
			key = t.ownCopy(item.SHA256, runID)
		}
		// Each of thousands would wait as long for a bucket that is silent.
		if !errors.Is(last, ErrBucket) {
			last = s.put(ctx, key, item, open, buffer)
		}
		return last
	})

	// What was stored before a cancel is still worth having.
	ctx = context.WithoutCancel(ctx)
	if run := earlier.with(items); len(run.Items) > 0 {
		if err := s.writeJSON(ctx, t.runs()+runID+jsonSuffix, run); err != nil {
			return fmt.Errorf("cannot keep the artifacts: %w", err)
		}
	}
	return errors.Join(lost.err(), s.remove(ctx, pending))
}

func (s *Store) put(ctx context.Context, key string, item Item, open func(Item) (io.ReadCloser, error), buffer []byte) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	// The size shows a file that a power cut left short.
	if size, err := s.bucket.Size(ctx, key); err == nil && size == item.Size || errors.Is(err, ErrBucket) {
		return err
	}
	content, err := open(item)
	if err != nil {
		return err
	}
	defer content.Close()
	return s.bucket.Write(ctx, key, func(w io.Writer) error {
		// The struct hides the writer's ReadFrom, which has a smaller buffer.
		_, err := io.CopyBuffer(struct{ io.Writer }{w}, verify(content, item), buffer)
		return err
	})
}

func (s *Store) writeJSON(ctx context.Context, key string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	} else if len(data) >= maxManifest {
		return fmt.Errorf("their list is over %d MiB: keep fewer files, or an archive of them", maxManifest>>20)
	}
	return s.writeAll(ctx, key, append(data, '\n'))
}

// losses sums up the items that failed, since a full disk fails thousands alike.
type losses struct {
	count int
	first error
}

// sift returns the items for which try succeeds.
func (l *losses) sift(items []Item, try func(Item) error) (good []Item) {
	for _, item := range items {
		if err := try(item); err == nil {
			good = append(good, item)
		} else if l.count++; l.first == nil {
			l.first = fmt.Errorf("%s %q: %w", item.Kind, item.Path, err)
		}
	}
	return good
}

func (l *losses) err() error {
	switch l.count {
	case 0:
		return nil
	case 1:
		return fmt.Errorf("cannot keep %w", l.first)
	}
	return fmt.Errorf("cannot keep %d artifacts, such as %w", l.count, l.first)
}
