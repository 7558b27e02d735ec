package release

import (
	"slices"

	"golang.org/x/sys/unix"
)

// IsDynamic reports whether a loader started this program, which then cannot be the agent in another image.
func IsDynamic() bool {
	const loaderBase = 7 // AT_BASE
	vector, err := unix.Auxv()
	return err != nil || slices.ContainsFunc(vector, func(entry [2]uintptr) bool { return entry[0] == loaderBase && entry[1] != 0 })
}
