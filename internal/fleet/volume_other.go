//go:build !linux

package fleet

import (
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// Only Linux has a tier that mounts volumes.
type (
	volumes struct{}
	mounted struct{ lent []tier.Volume }
)

func (*Fleet) openVolumes() error        { return nil }
func (*Fleet) volumeBytes(string) int64  { return 0 }
func (*Fleet) eraseVolumes(string) error { return nil }

func (*Fleet) mountVolumes(_ *tenant, asked []VolumeMount) (*mounted, error) {
	if len(asked) > 0 {
		return nil, refuse(Unenforceable, "only a server on Linux keeps volumes: drop the mounts")
	}
	return new(mounted), nil
}

func (*mounted) watch(*supervisor.Session) {}
func (*mounted) release()                  {}
