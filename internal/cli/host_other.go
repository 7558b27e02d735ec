//go:build !linux

package cli

import "github.com/hotcell-sandbox/hotcell/internal/supervisor"

// equip adds nothing, since the other tiers need Linux.
func equip(*supervisor.Supervisor) (done func() error) { return func() error { return nil } }
