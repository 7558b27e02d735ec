//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
)

func (m *vmm) driveIndex(id string) int {
	return slices.IndexFunc(m.Drives, func(d drive) bool { return d.ID == id })
}

// putDrive keeps drives in the order of their first PUTs, except that a root device goes first.
func (m *vmm) putDrive(id string, d drive) error {
	if err := checkResourceID(id, d.ID); err != nil {
		return err
	}
	i := m.driveIndex(id)
	if d.Root && i != 0 && len(m.Drives) > 0 && m.Drives[0].Root {
		return errors.New("drive config error: a root block device already exists")
	}
	mode := os.O_RDWR
	if d.ReadOnly {
		mode = os.O_RDONLY
	}
	f, err := os.OpenFile(d.Path, mode, 0)
	if err != nil {
		return fmt.Errorf("drive config error: %w", err)
	}
	d.Limiter = cmp.Or(d.Limiter, &rateLimiter{})
	switch {
	case i >= 0:
		m.disks[id].Close()
		m.Drives[i] = d
		if d.Root {
			m.Drives[0], m.Drives[i] = d, m.Drives[0]
		}
	case d.Root:
		m.Drives = slices.Insert(m.Drives, 0, d)
	default:
		m.Drives = append(m.Drives, d)
	}
	m.disks[id] = f
	return nil
}

// patchDrive leaves alone a bucket that the patch does not name.
func (m *vmm) patchDrive(id string, p drivePatch) error {
	if err := checkResourceID(id, p.ID); err != nil {
		return err
	}
	i := m.driveIndex(id)
	switch {
	case i < 0:
		return fmt.Errorf("drive config error: no drive %q", id)
	case p.Path != nil:
		return unsupported("changing path_on_host")
	case p.Limiter == nil:
		return errors.New("drive config error: nothing to update")
	}
	l := m.Drives[i].Limiter
	l.Bandwidth, l.Ops = cmp.Or(p.Limiter.Bandwidth, l.Bandwidth), cmp.Or(p.Limiter.Ops, l.Ops)
	return m.qemu.throttle(i, l)
}

// throttle counts reads and writes together. A bucket with no size or no refill time is no limit.
func (q *qemu) throttle(index int, l *rateLimiter) error {
	args := object{"device": fmt.Sprint("drive", index)}
	for name, b := range map[string]*tokenBucket{"bps": l.Bandwidth, "iops": l.Ops} {
		args[name], args[name+"_rd"], args[name+"_wr"] = 0, 0, 0
		if b == nil || b.Size == 0 || b.RefillMillis == 0 {
			continue
		}
		const most = 1e15 // that QEMU accepts
		rate := uint64(min(max(float64(b.Size)*1000/float64(b.RefillMillis), 1), most))
		args[name] = rate
		if b.Size >= rate { // QEMU cannot be given a bucket of less than a second's worth.
			args[name+"_max"] = min(b.Size, most)
		}
	}
	_, err := q.call("block_set_io_throttle", args)
	return err
}
