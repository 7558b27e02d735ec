//go:build linux

package fleet

import (
	"path/filepath"

	"github.com/hotcell-sandbox/hotcell/internal/image/store"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// workshop is the folder of a tenant's builds: their images, and the files that were uploaded for them.
func (f *Fleet) workshop(tenant string) string {
	return filepath.Join(f.supervisor.State.Home(), "builds", tenant)
}

func (f *Fleet) images(tenant string) (*store.Store, error) {
	return store.Open(filepath.Join(f.workshop(tenant), "images"), store.Options{})
}

func (f *Fleet) imagesOf(tenant string) supervisor.Images {
	return func() (*store.Store, error) { return f.images(tenant) }
}

func (f *Fleet) workshopBytes(string) int64 { return 0 }
