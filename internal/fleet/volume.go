package fleet

import (
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// A VolumeMount asks for one of the tenant's volumes at a path.
type VolumeMount struct{ Name, Path string }

type volumes struct{}

type mounted struct{ lent []tier.Volume }

func (*mounted) watch(*supervisor.Session) {}
func (*mounted) release()                  {}

func (*Fleet) openVolumes() error { return nil }

func (*Fleet) mountVolumes(_ *tenant, asked []VolumeMount) (*mounted, error) {
	if len(asked) > 0 {
		return nil, refuse(Malformed, "this hotcell keeps no volumes: drop volumeMounts")
	}
	return new(mounted), nil
}

func (*Fleet) volumeBytes(string) int64  { return 0 }
func (*Fleet) eraseVolumes(string) error { return nil }
