package supervisor

import (
	"fmt"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// Traits returns those of a contract's tier, or says why they alone rule the contract out.
func (s *Supervisor) Traits(c contract.Contract) (tier.Traits, error) {
	walls, err := s.tier(c.Tier)
	if err != nil {
		return tier.Traits{}, err
	}
	c.Tier = walls.Name()
	return walls.Traits(), checkTraits(&c, walls.Traits())
}

// checkTraits refuses, before anything is fetched or any secret is read, what a tier has no use for.
func checkTraits(c *contract.Contract, traits tier.Traits) error {
	var lacks, drop string
	switch {
	case traits.ImageOnly && (c.Image == "" || c.Image == contract.HostImage):
		return fmt.Errorf("the %s tier has no view of the host's programs: name an image, such as python:3.12-slim", c.Tier)
	case traits.Remote && contract.IsImagePath(c.Image):
		return fmt.Errorf("the %s tier's nodes cannot pull from a path of this host: push the image to a registry, and name it there", c.Tier)
	case c.Dedicated && !traits.Remote:
		return fmt.Errorf("the %s tier shares its host with other sandboxes: drop dedicated, or use the pod tier", c.Tier)
	case !traits.Modules:
		return nil
	case c.Image != "" && c.Image != contract.HostImage:
		lacks, drop = "root filesystem", "the image"
	case len(c.Tool) > 0:
		lacks, drop = "native programs", "the tool"
	case c.TTY:
		lacks, drop = "terminal", "tty"
	case c.User == contract.Root:
		lacks, drop = "root user", "the user"
	case len(c.Network.Allow) > 0:
		lacks, drop = "sockets", "the network rules"
	default:
		return nil
	}
	return fmt.Errorf("the %s tier has no %s: drop %s, or use the container or gvisor tier, on Linux", c.Tier, lacks, drop)
}
