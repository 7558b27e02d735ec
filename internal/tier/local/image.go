//go:build linux

package local

import (
	"errors"

	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/release"
)

// ImageOwners is the Owners of a tier that runs this very binary among an image's files.
func ImageOwners(uid int) (owners.Scheme, error) {
	// The image's own loader would run as the agent.
	if release.IsDynamic() {
		return owners.Scheme{}, errors.New("this hotcell is linked against the host's C library, so it runs only the host image: build it with CGO_ENABLED=0")
	}
	return owners.OfCaller(uid, image.UserID), nil
}
