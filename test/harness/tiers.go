//go:build linux

package harness

import (
	"os"
	"slices"
	"testing"

	"github.com/hotcell-sandbox/hotcell/contract"
)

// The tests run on the container and process tiers, or on the one that tierVariable names. With
// gvisor named, that takes the container's place in every test.
const tierVariable = "HOTCELL_TEST_TIER"

func onlyTier() contract.Tier { return contract.Tier(os.Getenv(tierVariable)) }

// Mounted returns the tier for a test that needs mounts and a network.
func Mounted() contract.Tier {
	if onlyTier() == contract.GVisor {
		return contract.GVisor
	}
	return contract.Container
}

// Many returns how many sandboxes a test that wants n of them makes. One on gVisor costs ten containers,
// and the full number is for CI.
func Many(n int) int {
	if Mounted() == contract.GVisor {
		return n / 10
	} else if os.Getenv("CI") == "" {
		return n / 4
	}
	return n
}

// EachTier is [Each] on every tier under test.
func EachTier(t *testing.T, test func(*testing.T, *Caller)) {
	t.Helper()
	OnTier(t, Mounted(), test)
	OnTier(t, contract.Process, test)
}

// OnTier is [Each] on one tier, unless another is the only one under test.
func OnTier(t *testing.T, tier contract.Tier, test func(*testing.T, *Caller)) {
	t.Helper()
	t.Run(string(tier), func(t *testing.T) {
		NeedTier(t, tier)
		Each(t, func(t *testing.T, c *Caller) {
			c.Tier = tier
			test(t, c)
		})
	})
}

// NeedTier skips a test that is about one tier, if another is the only one under test.
func NeedTier(t *testing.T, tier contract.Tier) {
	t.Helper()
	choices := []contract.Tier{contract.Container, contract.Process, contract.GVisor}
	if only := onlyTier(); only != "" && !slices.Contains(choices, only) {
		t.Fatalf("%s is %q: choose from %v", tierVariable, only, choices)
	} else if only != "" && only != tier {
		t.Skipf("%s is %s", tierVariable, only)
	}
}

// withTier names the caller's tier in a command line that takes one. A later flag wins.
func (c *Caller) withTier(args []string) []string {
	if len(args) > 0 && (args[0] == "run" && c.Tier != "" || args[0] == "serve" && (c.Tier == contract.GVisor || c.Tier == contract.MicroVM)) {
		return slices.Concat([]string{args[0], "--tier", string(c.Tier)}, args[1:])
	}
	return args
}
