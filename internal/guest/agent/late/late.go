//go:build linux

// Package late hands the agent the library that it starts without. Each program that
// can be the agent imports it.
package late

import (
	"github.com/bmatcuk/doublestar/v4"

	"github.com/hotcell-sandbox/hotcell/internal/guest/agent"
)

func init() { agent.Supply(doublestar.MatchUnvalidated) }
