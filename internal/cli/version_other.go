//go:build !linux

package cli

// On macOS and Windows every program loads the system's libraries.
func isStatic() bool { return false }
