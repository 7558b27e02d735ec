package cli

import "github.com/hotcell-sandbox/hotcell/internal/tier/container"

func isStatic() bool { return !container.IsDynamic() }
