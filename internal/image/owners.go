//go:build linux

package image

import "github.com/hotcell-sandbox/hotcell/internal/linux/owners"

// Owners returns how the caller's images are kept on disk, for most sandboxes.
func Owners() owners.Scheme { return owners.OfCaller(UserID, UserID) }
