//go:build linux

package boot

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// A quota takes up what the scratch has over the limits. The host's bound is the disk's size.
type quota struct {
	bytes, inodes int64
	// reserve is the setting of how many blocks not even root may use.
	reserve string
	// fillers counts the empty files that hold inodes.
	fillers int64
}

func filler(n int64) string { return scratch + "/filler" + strconv.FormatInt(n, 10) }

// apply leaves the workload just its limits, from now on.
func (q *quota) apply() error {
	var fs unix.Statfs_t
	err := unix.Statfs(scratch, &fs)
	// Each takes time. A few too many, among many, are not worth that.
	const mostFillers = 4096
	if over := int64(fs.Ffree) - q.inodes; over > q.inodes/100 {
		for ; q.fillers < min(over, mostFillers) && err == nil; q.fillers++ {
			err = unix.Mknod(filler(q.fillers), unix.S_IFREG, 0)
		}
		err = errors.Join(err, unix.Statfs(scratch, &fs))
	}
	if err == nil {
		err = set(q.reserve, max(int64(fs.Bfree)-(q.bytes+fs.Bsize-1)/fs.Bsize, 0))
	}
	if err != nil {
		return fmt.Errorf("cannot limit the scratch: %w", err)
	}
	return nil
}

// lift makes room for files that are not the workload's.
func (q *quota) lift() error {
	err := set(q.reserve, 0)
	for ; q.fillers > 0 && err == nil; q.fillers-- {
		err = os.Remove(filler(q.fillers - 1))
	}
	return err
}
