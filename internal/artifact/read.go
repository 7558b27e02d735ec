package artifact

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
)

// List returns the tenant's runs that have not expired, in the order of their ids.
// It passes over a manifest that is damaged, or that only a newer hotcell can read.
func (s *Store) List(ctx context.Context, tenant string) ([]Run, error) {
	t, err := spaceOf(tenant)
	if err != nil {
		return nil, err
	}
	objects, err := s.bucket.List(ctx, t.runs())
	if err != nil {
		return nil, err
	}
	runs := []Run{}
	for _, object := range objects {
		switch run, err := s.Run(ctx, tenant, strings.TrimSuffix(object.Key[len(t.runs()):], jsonSuffix)); {
		case err == nil:
			runs = append(runs, run)
		case !errors.Is(err, ErrNotFound) && !errors.Is(err, errDamaged) && !errors.Is(err, errNewer):
			return nil, err
		}
	}
	return runs, nil
}

// Run returns one of the tenant's runs, or [ErrNotFound].
func (s *Store) Run(ctx context.Context, tenant, runID string) (Run, error) {
	t, err := spaceOf(tenant)
	if err != nil {
		return Run{}, err
	}
	if !isName(runID) {
		return Run{}, ErrNotFound
	}
	run, err := s.readManifest(ctx, t.runs()+runID+jsonSuffix)
	if isMissing(err) || err == nil && !run.Expires.After(time.Now()) {
		return Run{}, ErrNotFound
	}
	return run, err
}

func (s *Store) readManifest(ctx context.Context, key string) (Run, error) {
	data, err := s.readAll(ctx, key)
	if err != nil {
		return Run{}, err
	}
	run, err := parseManifest(data)
	if err != nil {
		return Run{}, fmt.Errorf("%s: %w", key, err)
	}
	return run, nil
}

// Open returns the content with a digest, if one of the tenant's runs still keeps
// it, or [ErrNotFound]. If it is damaged, reading ends in [ErrMismatch].
func (s *Store) Open(ctx context.Context, tenant, sha256 string) (io.ReadCloser, error) {
	runs, err := s.List(ctx, tenant)
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		if content, err := s.OpenIn(ctx, tenant, run, sha256); !errors.Is(err, ErrNotFound) {
			return content, err
		}
	}
	return nil, ErrNotFound
}

// OpenIn is Open for a run that [Store.Run] or [Store.List] has just returned. It
// saves reading every manifest.
func (s *Store) OpenIn(ctx context.Context, tenant string, run Run, sha256 string) (io.ReadCloser, error) {
	t, err := spaceOf(tenant)
	if err != nil {
		return nil, err
	}
	for _, item := range run.Items {
		if item.SHA256 != sha256 || !IsDigest(sha256) || !isName(run.ID) {
			continue
		}
		for _, key := range []string{t.ownCopy(sha256, run.ID), t.blob(sha256)} {
			if content, err := s.bucket.Open(ctx, key); err == nil {
				return verify(content, item), nil
			} else if !isMissing(err) {
				return nil, err
			}
		}
	}
	return nil, ErrNotFound
}
