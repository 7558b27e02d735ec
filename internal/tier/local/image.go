//go:build linux

package local

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
)

// ImageOwners is the Owners of a tier that runs this very binary among an image's files.
func ImageOwners(uid int) (owners.Scheme, error) {
	// The image's own loader would run as the agent.
	if isDynamic() {
		return owners.Scheme{}, errors.New("this hotcell is linked against the host's C library, so it runs only the host image: build it with CGO_ENABLED=0")
	}
	return owners.OfCaller(uid, image.UserID), nil
}

func isDynamic() bool {
	const loaderBase = 7 // AT_BASE
	vector, err := unix.Auxv()
	return err != nil || slices.ContainsFunc(vector, func(entry [2]uintptr) bool { return entry[0] == loaderBase && entry[1] != 0 })
}

// LeasesIDs is [owners.LeasesIDs].
func LeasesIDs() bool { return owners.LeasesIDs() }
