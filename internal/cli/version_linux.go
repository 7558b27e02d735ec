package cli

import "github.com/hotcell-sandbox/hotcell/internal/release"

func isStatic() bool { return !release.IsDynamic() }
