//go:build linux

package supervisor

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/image/layer"
	"github.com/hotcell-sandbox/hotcell/internal/image/store"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/repo"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/workspace"
)

// Images opens the image cache.
type Images func() (*store.Store, error)

func (s *Supervisor) imageLayout(ctx context.Context, b *Sandbox, walls tier.Tier) (*image.Layout, error) {
	c := &b.contract
	scheme, err := walls.Owners(image.UserID)
	if err != nil {
		return nil, err
	}
	open := s.Images
	if b.results.Images != nil {
		open = b.results.Images
	}
	images, err := open()
	if err != nil {
		return nil, err
	}
	stored, err := images.Get(ctx, c.Image)
	if err != nil {
		return nil, err
	}
	b.held = append(b.held, stored)
	b.receipt.Image.Pinned, b.receipt.Image.Digest = true, stored.Digest

	layout, err := layOut(ctx, stored, scheme, c)
	// An ordinary user is one account inside, to which what they lend belongs. Root
	// can use it all the same, but another account must be the one.
	if err == nil && (len(c.Input) > 0 || b.plan.Workspace != nil) && layout.Layers.Owners.Kind == owners.Subordinate {
		if uid := layout.Account.UID; uid != 0 && uid != image.UserID {
			if scheme, err = walls.Owners(uid); err == nil {
				layout, err = layOut(ctx, stored, scheme, c)
			}
		}
	}
	if err != nil {
		return nil, err
	}
	if b.results.Building {
		// It would get into the layer, and be the step's user's for good.
		layout.Entries = slices.DeleteFunc(layout.Entries, func(e image.Entry) bool { return e.Kind == image.OwnDir && e.Path == contract.Workspace })
	}
	if c.User = contract.Unprivileged; layout.Account.UID == 0 {
		c.User = contract.Root
	}
	return layout, nil
}

func layOut(ctx context.Context, stored *store.Image, scheme owners.Scheme, c *contract.Contract) (*image.Layout, error) {
	root, names, err := stored.Unpack(ctx, scheme)
	if errors.Is(err, owners.ErrHelper) {
		scheme = owners.Scheme{}
		root, names, err = stored.Unpack(ctx, scheme)
	}
	if err != nil {
		return nil, err
	}
	stack := make(layer.Stack, len(names))
	for i, name := range names {
		stack[i] = filepath.Join(root, name)
	}
	layers := &image.Layers{Root: root, Names: names, Owners: scheme, Files: stack}
	layout, err := image.OCI(layers, &image.Config{Env: stored.Env, User: stored.User, WorkDir: stored.WorkDir}, c.User)
	if err != nil {
		return nil, fmt.Errorf("image %q: %w", c.Image, err)
	}
	return layout, nil
}

func (s *Supervisor) planRepo(ctx context.Context, b *Sandbox) error {
	c := &b.contract
	source, err := contract.ParseRepo(c.Repo)
	if err != nil {
		return err
	}
	tree, err := repo.Checkout(ctx, s.State.Repos(), source, s.Progress)
	if err != nil {
		return err
	}
	b.held, c.Repo = append(b.held, tree), source.Redacted()
	b.receipt.Workspace = &receipt.Workspace{Source: c.Repo, Commit: tree.Commit}
	b.plan.Workspace, err = workspace.Inspect(ctx, tree.Dir, nil)
	return err
}
