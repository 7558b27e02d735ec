//go:build linux

package supervisor

import "github.com/hotcell-sandbox/hotcell/internal/guest"

// forkedKernel returns, once, the Python kernel that was forked into the sandbox, if there
// is one. It has its source, and waits for the greeting. [Session.release] must be called.
func (s *Session) forkedKernel() *guest.Process { return nil }

// importHint says how to get a module that the contract would preload and the image
// lacks. It is empty for any other.
func (s *Session) importHint(module string) string { return "" }
