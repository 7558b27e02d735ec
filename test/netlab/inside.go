//go:build linux

package netlab

import "os"

// Inside reports whether this process is in a lab, or was started from one.
func Inside() bool { return os.Getenv(outsideVariable) != "" }
