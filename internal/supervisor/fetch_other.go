//go:build !linux

package supervisor

import (
	"context"
	"errors"

	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// Images is never set, since no tier here runs one.
type Images func()

func (*Supervisor) imageLayout(context.Context, *Sandbox, tier.Tier) (*image.Layout, error) {
	return nil, errors.New("images need Linux: drop the image, or run hotcell there")
}

func (*Supervisor) planRepo(context.Context, *Sandbox) error {
	return errors.New("a repository is checked out only on Linux: clone it yourself, and name the folder as the workspace")
}
