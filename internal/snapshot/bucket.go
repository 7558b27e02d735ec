package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/durable"
)

// In a bucket there are only a snapshot's parts. Whoever keeps its manifest must keep that from
// being changed, and its checksums then hold against anyone who can write the bucket.

// InBucket returns a store whose folder is only a cache, and need not outlast the process.
func InBucket(bucket artifact.Bucket, cache string) *Store {
	s := InFolder(cache)
	s.bucket = bucket
	return s
}

func prefixOf(tenant, id string) string { return artifact.PrefixOf(tenant) + "snapshots/" + id + "/" }

// An agent is no tenant's. There is one for each release of hotcell that has saved gVisor's memory.
func agentKey(digest string) string { return "v1/agents/" + digest }

// Upload puts the parts of one that has been committed in the bucket, and returns its manifest for [Store.Recall].
func (n *Snapshot) Upload(ctx context.Context) ([]byte, error) {
	work, ctx := errgroup.WithContext(ctx)
	for _, part := range n.Parts {
		work.Go(func() error {
			return n.store.upload(ctx, prefixOf(n.Tenant, n.ID)+part.Name, filepath.Join(n.PartsDir(), part.Name))
		})
	}
	if n.Memory != nil && n.Memory.Agent != "" {
		work.Go(func() error { return n.store.uploadAgent(ctx, n.Memory.Agent) })
	}
	if err := work.Wait(); err != nil {
		return nil, err
	}
	return n.encode()
}

func (s *Store) upload(ctx context.Context, key, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return s.bucket.Write(ctx, key, func(w io.Writer) error {
		_, err := io.Copy(w, file)
		return err
	})
}

func (s *Store) uploadAgent(ctx context.Context, digest string) error {
	key := agentKey(digest)
	isThere := func() bool {
		_, err := s.bucket.Size(ctx, key)
		return err == nil
	}
	if isThere() {
		return nil
	}
	s.movingAgent.Lock()
	defer s.movingAgent.Unlock()
	if isThere() {
		return nil
	}
	path := filepath.Join(s.agents(), digest)
	if own, err := s.sum(self); err == nil && own.SHA256 == digest {
		path = self
	}
	if err := s.upload(ctx, key, path); err != nil && !isThere() {
		return err
	}
	// These are a crash's, or those of another server, which will find that it is there.
	return s.bucket.Abort(ctx, key, func(artifact.Object) bool { return true })
}

// IsCached reports whether its parts are on this host.
func (n *Snapshot) IsCached() bool {
	_, err := os.Stat(n.Dir)
	return err == nil
}

// Fetch brings its parts to this host, until the next [Snapshot.Remove]. Calls of the two must not overlap.
func (n *Snapshot) Fetch(ctx context.Context) error {
	if n.IsCached() {
		return nil
	}
	defer os.RemoveAll(n.hidden())
	draft := &Snapshot{Manifest: n.Manifest, Dir: n.hidden(), store: n.store}
	text, err := n.encode()
	if err = errors.Join(err, os.MkdirAll(draft.PartsDir(), 0o700)); err != nil {
		return err
	}
	work, ctx := errgroup.WithContext(ctx)
	for _, part := range n.Parts {
		work.Go(func() error {
			return n.store.download(ctx, prefixOf(n.Tenant, n.ID)+part.Name, filepath.Join(draft.PartsDir(), part.Name), part)
		})
	}
	if err := work.Wait(); err != nil {
		return err
	} else if err := errors.Join(draft.share(), os.WriteFile(filepath.Join(draft.Dir, manifestFile), text, 0o600)); err != nil {
		return err
	}
	return draft.shelve()
}

// download takes no more than the part's size.
func (s *Store) download(ctx context.Context, key, path string, want Part) error {
	content, err := s.bucket.Open(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return damaged(fmt.Sprintf("its file %s is not in the bucket", want.Name))
	} else if err != nil {
		return err
	}
	defer content.Close()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, io.LimitReader(content, want.Size))
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	found, err := s.sum(path)
	if err == nil && found.SHA256 != want.SHA256 {
		err = damaged(fmt.Sprintf("its file %s does not match its checksum", want.Name))
	}
	if err != nil {
		s.sums.Delete(path)
	}
	return err
}

// maxAgent is well above the size of any hotcell.
const maxAgent = 1 << 30

// FetchAgent brings to this host the binary that its memory has mapped. One that is missing or
// damaged is left for [Snapshot.Agent] to refuse, since the files can do without.
func (n *Snapshot) FetchAgent(ctx context.Context) error {
	isHere := func() bool {
		_, err := n.Agent()
		return err == nil
	}
	if n.Memory == nil || isHere() {
		return nil
	}
	s, want := n.store, Part{Name: n.Memory.Agent, Size: maxAgent, SHA256: n.Memory.Agent}
	s.movingAgent.Lock()
	defer s.movingAgent.Unlock()
	if isHere() {
		return nil
	} else if err := os.MkdirAll(s.agents(), 0o700); err != nil {
		return err
	}
	hidden := filepath.Join(s.agents(), "."+want.Name)
	defer os.Remove(hidden)
	if err := s.download(ctx, agentKey(want.Name), hidden, want); errors.Is(err, ErrDamaged) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(os.Chmod(hidden, 0o555), os.Rename(hidden, filepath.Join(s.agents(), want.Name)))
}

// Purge removes from the bucket all that has been written of a snapshot.
func (s *Store) Purge(ctx context.Context, tenant, id string) error {
	return s.bucket.Remove(ctx, prefixOf(tenant, id))
}

// sync does nothing in a cache.
func (s *Store) sync(path string) error {
	if s.bucket != nil {
		return nil
	}
	return durable.Sync(path)
}
