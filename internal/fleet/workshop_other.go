//go:build !linux

package fleet

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// No image is built here.

type builds struct{}

func (*Fleet) imagesOf(string) supervisor.Images                 { return nil }
func (*Fleet) disksOf(string) string                             { return "" }
func (*Fleet) workshopBytes(string) int64                        { return 0 }
func (*Fleet) tidyWorkshop(*tenant, time.Duration) error         { return nil }
func (*Fleet) eraseWorkshop(string) error                        { return nil }
func (*Fleet) fetchBuilt(context.Context, *tenant, string) error { return nil }

func (*Fleet) openBuilt(context.Context, string, string) (*builtImage, error) {
	return nil, errors.ErrUnsupported
}

func removeOwned(path string) error { return os.RemoveAll(path) }

const cacheRest = 0
