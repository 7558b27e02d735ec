//go:build linux

package monitor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/local"
)

// A Jail holds one monitor at a time. Its limits and meters are of that process as a whole.
type Jail struct {
	*local.Child
	// folder is the sandbox's own, on the host.
	folder string
	// largestFile bounds each that the monitor writes.
	largestFile int64

	// lease is set for root, while there is a monitor. lent lists the files that belong to it meanwhile.
	lease   *owners.Lease
	lent    []string
	console *console

	// watchedMemory, if set, is the most that the monitor may be seen to hold. overgrown records that it held more.
	watchedMemory int64
	overgrown     atomic.Bool
}

// NewJail plans one, whose limits are the plan's. It makes nothing yet.
func NewJail(plan *tier.Plan, cgroups *cgroup.Parent) (_ *Jail, err error) {
	j := &Jail{folder: plan.Folder}
	if j.Child, err = local.New(plan, cgroups, inside{}); err == nil {
		j.planStandIns(&plan.Limits)
	}
	return j, err
}

// admit readies the jail for a machine.
func (j *Jail) admit(m *Machine) error {
	scratch, err := os.Stat(m.Scratch)
	if err != nil {
		return err
	}
	j.largestFile, j.console = max(scratch.Size(), m.Memory<<20+m.Memory<<14+16<<20), nil // a snapshot has a little besides each page
	j.lease, err = owners.LeaseIDs()
	return err
}

// owner returns the monitor's ids on the host.
func (j *Jail) owner() (uid, gid int) {
	if j.lease != nil {
		return j.lease.First + monitorID, j.lease.First + monitorID
	}
	return os.Geteuid(), os.Getegid()
}

// start runs the monitor at full speed, until [local.Child.Throttle].
func (j *Jail) start(files []file, launch local.Launch) error {
	for _, f := range files {
		if uid, gid := j.owner(); f.writable && j.lease != nil {
			if err := os.Chown(f.from, uid, gid); err != nil {
				return err
			}
			j.lent = append(j.lent, f.from)
		}
	}
	launch.AsWorkload = true
	output, err := j.Start(launch)
	if err != nil {
		return fmt.Errorf("cannot confine the monitor: %w", err)
	}
	j.console = readConsole(output)
	j.Unthrottle()
	if j.watchedMemory > 0 {
		go j.watchMemory(j.Pid(), j.console.ended)
	}
	return nil
}

// Retry repeats an attempt until it succeeds, or the monitor or ctx ends.
func (j *Jail) Retry(ctx context.Context, attempt func() error) error {
	for {
		err := attempt()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(2 * time.Millisecond):
		case <-j.console.ended:
			return errors.New("the monitor has ended")
		case <-ctx.Done():
			return fmt.Errorf("%w (the last try: %w)", context.Cause(ctx), err)
		}
	}
}

// Destroy kills the monitor, and takes back its files and its ids. It is safe to repeat.
func (j *Jail) Destroy() error {
	return j.Child.Destroy(func() (err error) {
		j.console.close()
		for _, name := range j.lent {
			err = errors.Join(err, os.Chown(name, os.Geteuid(), os.Getegid()))
		}
		if err == nil {
			j.lent = nil
			j.lease.Release()
		}
		return err
	})
}

// Console returns the last lines that the guest's console and a destroyed monitor printed.
func (j *Jail) Console() []string { return j.console.lines() }

// socketPair returns the host's end, and a descriptor for the monitor that the caller closes.
func socketPair() (*net.UnixConn, int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, 0, err
	}
	ours := os.NewFile(uintptr(pair[0]), "monitor")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, 0, errors.Join(err, unix.Close(pair[1]))
	}
	return conn.(*net.UnixConn), pair[1], nil
}

// inside is a [local.Inside], for a sandbox of which the host sees only the monitor.
type inside struct{}

func (inside) Processes(first int) ([]proctree.Process, error) { return proctree.Tree(first) }
func (inside) FilesInMemory(int) int64                         { return 0 }
func (inside) Root(int) string                                 { return "" }
