package fleet

import (
	"path"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A VolumeMount asks for one of the tenant's volumes at a path of a sandbox.
type VolumeMount struct{ Name, Path string }

// The bounds on a sandbox's mounts.
const maxMounts, maxMountPath = 16, 1024

func checkMounts(asked []VolumeMount) error {
	if len(asked) > maxMounts {
		return refuse(Malformed, "a sandbox may mount %d volumes: name fewer", maxMounts)
	}
	within := func(inner, outer string) bool { return strings.HasPrefix(inner+"/", outer+"/") }
	for i, a := range asked {
		if !path.IsAbs(a.Path) || a.Path != path.Clean(a.Path) || a.Path == "/" || len(a.Path) > maxMountPath ||
			!utf8.ValidString(a.Path) || strings.ContainsFunc(a.Path, unicode.IsControl) {
			return refuse(Malformed, "a volume cannot be mounted at %.200q: give a clean absolute path of up to %d bytes, such as /mnt/data", a.Path, maxMountPath)
		}
		for _, own := range [...]string{"/proc", "/sys", "/dev", "/run/hotcell"} {
			if within(a.Path, own) || within(own, a.Path) {
				return refuse(Malformed, "a volume cannot be mounted at %.200q, since %s is the sandbox's own: choose another path", a.Path, own)
			}
		}
		for _, other := range asked[:i] {
			if within(a.Path, other.Path) || within(other.Path, a.Path) {
				return refuse(Malformed, "the mounts at %.200q and %.200q overlap: give each volume a path of its own", other.Path, a.Path)
			}
		}
	}
	return nil
}
