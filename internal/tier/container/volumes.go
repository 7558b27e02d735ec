//go:build linux

package container

import (
	"errors"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/tier/local"
)

// planVolumes adds them last, so that nothing is made within one.
func (w *wall) planVolumes() error {
	for _, v := range w.plan.Volumes {
		if w.ids.scheme.Name() != image.Owners().Name() {
			return errors.New("the image's user has other ids here than a volume's files do: use a template that is lent nothing, or whose user is 1000")
		}
		w.root.entries = append(w.root.entries, &entry{Entry: image.Entry{Kind: image.BindDir, Path: v.Path, From: v.Dir}, volume: true})
		// Only a watcher bounds it, which no one file may outrun.
		w.Agent.FileSize = max(w.Agent.FileSize, local.MaxFileSize(&contract.Limits{Disk: max(contract.Size(v.Size), w.plan.Limits.Disk)}))
	}
	return nil
}
