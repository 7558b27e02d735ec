//go:build linux

package container

import "github.com/hotcell-sandbox/hotcell/internal/tier"

// Traits implements [tier.Tier].
func (Tier) Traits() tier.Traits { return tier.Traits{Network: true, SavesFiles: true, Volumes: true} }
