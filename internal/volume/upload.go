//go:build linux

package volume

import (
	"cmp"
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Write puts a file in place, with the folders above it, once all of it is on disk. Until
// then it lies where no sandbox sees it, and any file that it will replace still counts.
func (v *Volume) Write(p Path, m Metadata, replace bool, content io.Reader) (Entry, error) {
	if err := m.check(v.store.Owners()); err != nil {
		return Entry{}, err
	}
	file, err := v.stage()
	if err != nil {
		return Entry{}, v.explainUpload(p, err)
	}
	u := &upload{volume: v, file: file, quota: v.store.Quota(v.Tenant)}
	defer func() {
		_ = os.Remove(file.Name()) // unless it has been put in place
		v.arriving.Add(-u.charged)
	}()
	if _, err = io.Copy(u, content); err == nil {
		err = file.Sync()
	}
	if err = cmp.Or(err, file.Close()); err != nil {
		return Entry{}, v.explainUpload(p, err)
	}
	return only(v.change(request{Op: opPlace, Path: p, Metadata: m, Force: replace, Staged: file.Name()}))
}

func (v *Volume) stage() (*os.File, error) {
	if err := v.lock(); err != nil {
		return nil, err
	}
	defer v.mu.Unlock()
	if err := cmp.Or(v.know(), os.MkdirAll(v.incoming(), 0o700)); err != nil {
		return nil, err
	}
	return os.CreateTemp(v.incoming(), "")
}

func (v *Volume) explainUpload(p Path, err error) error {
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return v.explain(p, unix.ENOSPC)
	}
	return err
}

// block is what a file's size is rounded up to, as on most disks.
const block = 4096

// An upload takes room for each part before it writes it, so that many at once cannot overrun a quota.
type upload struct {
	volume        *Volume
	file          *os.File
	quota         Quota
	size, charged int64
}

func (u *upload) Write(p []byte) (int, error) {
	if u.size += int64(len(p)); u.quota.Disk != 0 && u.size > u.quota.Disk {
		return 0, unix.ENOSPC
	}
	more := (u.size+block-1)/block*block - u.charged
	u.charged += more
	v := u.volume
	if v.arriving.Add(more); v.room(u.quota) < 0 {
		if err := v.refresh(); err != nil {
			return 0, err
		} else if u.quota = v.store.Quota(v.Tenant); v.room(u.quota) < 0 {
			return 0, v.errBytes(u.quota)
		}
	}
	return u.file.Write(p)
}

// refresh comes before a refusal, since a sandbox may have made room since the last count.
func (v *Volume) refresh() error {
	if err := v.lock(); err != nil {
		return err
	}
	defer v.mu.Unlock()
	// Or refusals could keep a large one being counted.
	if len(v.mounts) == 0 || v.took > glance && time.Since(v.counted) < 4*v.took {
		return nil
	}
	return v.count()
}
