//go:build !linux

package cli

import (
	"os"

	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

func moveCaches(*supervisor.Supervisor) error { return nil }

func removeAll(dir string) { _ = os.RemoveAll(dir) }
