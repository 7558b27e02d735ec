//go:build linux

package process

import "github.com/hotcell-sandbox/hotcell/internal/tier"

// Traits implements [tier.Tier].
func (Tier) Traits() tier.Traits { return tier.Traits{SavesFiles: true} }
