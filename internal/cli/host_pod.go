//go:build linux

package cli

import (
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/pod"
)

// remoteTiers returns those whose sandboxes run on other machines.
func remoteTiers() []tier.Tier { return []tier.Tier{pod.New()} }
