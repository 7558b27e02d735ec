package bundle

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// All is reached by one name at a time, from a descriptor, and no link is followed.

func openAt(parent int, name string, flags int, mode uint32) (*os.File, error) {
	fd, err := unix.Openat(parent, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, mode)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// OpenFolder opens one that lies beneath another, by a path that has no link in it.
func OpenFolder(top int, dir string) (*os.File, error) {
	at, err := openAt(top, ".", unix.O_PATH, 0)
	for name := range strings.SplitSeq(dir, "/") {
		if err == nil && name != "" && name != "." {
			above := at
			if err = unix.EINVAL; isName(name) {
				at, err = openAt(int(above.Fd()), name, unix.O_PATH|unix.O_DIRECTORY, 0)
			}
			_ = above.Close() // it was only a place
		}
	}
	if err != nil {
		return nil, err
	}
	defer at.Close()
	return openAt(int(at.Fd()), ".", unix.O_DIRECTORY, 0)
}

// statAt tells mounts apart by their ids, since an overlay's files may each show the device of
// their layer. With no name it is of parent itself.
func statAt(parent int, name string) (stat unix.Statx_t, err error) {
	err = unix.Statx(parent, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, &stat)
	return stat, err
}

func isFolder(stat *unix.Statx_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFDIR }

const (
	userClass    = "user."
	overlayClass = "user.overlay."
)

func isUsers(attribute string) bool {
	return strings.HasPrefix(attribute, userClass) && !strings.HasPrefix(attribute, overlayClass)
}
