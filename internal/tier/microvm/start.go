//go:build linux

package microvm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/cache"
	"github.com/hotcell-sandbox/hotcell/internal/guest/boot"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/linux/disk"
	"github.com/hotcell-sandbox/hotcell/internal/tier/microvm/monitor"
)

// Build starts the guest at full speed, and at no cost to the workload's limits.
func (w *wall) Build() (io.ReadWriteCloser, error) {
	ctx, p := w.plan.Context, w.plan
	guest, unique := w.guestPlan()
	p.Image.ForgetContent()
	wake := &boot.Wake{Entries: unique}
	if err := os.MkdirAll(p.Folder, 0o700); err != nil {
		return nil, err
	}
	image, err := w.imageDisk(ctx)
	if err != nil {
		return nil, err
	}
	defer image.Close()
	m := monitor.Machine{
		ID: p.ID, Memory: w.memory >> 20, CPUs: w.cpus,
		Image: filepath.Join(image.Dir, imageFile), Scratch: w.scratchPath(), Lent: w.lentPath(),
	}
	if p.Session {
		m.SavingMemory, m.SavingState = w.savingPaths()
		if err := errors.Join(os.WriteFile(m.SavingMemory, nil, 0o600), os.WriteFile(m.SavingState, nil, 0o600)); err != nil {
			return nil, err
		}
	}
	var conn net.Conn
	if p.Restore != nil && p.Restore.Memory {
		conn, err = w.resume(ctx, m, wake)
	} else {
		conn, err = w.startAnew(ctx, m, guest, wake)
	}
	if err != nil {
		return nil, err
	}
	w.channel = newChannel(conn)
	return w.channel, nil
}

func (w *wall) startAnew(ctx context.Context, m monitor.Machine, guest *boot.Plan, wake *boot.Wake) (net.Conn, error) {
	if err := create(m.Lent, func(file *os.File) error { return w.lend(ctx, file, wake) }); err != nil {
		return nil, err
	}
	start := w.bootKernel
	if w.clones {
		start = w.clone
	}
	channel, err := start(ctx, m, guest)
	if err != nil {
		return nil, err
	} else if err := w.wake(ctx, channel, wake); err != nil {
		return nil, errors.Join(err, channel.Close())
	}
	return channel, nil
}

// bootKernel returns the channel to a guest that waits to be woken.
func (w *wall) bootKernel(ctx context.Context, m monitor.Machine, guest *boot.Plan) (net.Conn, error) {
	m.Kernel, m.Initramfs = w.kernel.Image(), filepath.Join(w.plan.Folder, "initramfs")
	defer os.Remove(m.Initramfs)
	formatted := make(chan error)
	go func() { formatted <- formatScratch(m.Scratch, guest) }()
	if err := errors.Join(w.writeInitramfs(m.Initramfs, guest), <-formatted); err != nil {
		return nil, err
	}
	return w.run(ctx, &m)
}

// The files of a snapshot, in its entry of the cache.
func inSnapshot(m monitor.Machine, dir string) monitor.Machine {
	m.Scratch, m.SavedMemory, m.SavedState = filepath.Join(dir, "scratch.ext4"), filepath.Join(dir, "memory"), filepath.Join(dir, "state")
	return m
}

// clone is bootKernel from the tenant's own snapshot of such a guest. One that does not load is made again.
func (w *wall) clone(ctx context.Context, m monitor.Machine, guest *boot.Plan) (channel net.Conn, err error) {
	for made, tries := false, 0; !made && tries < 2; tries++ {
		snapshot, unmade := w.snapshot(ctx, m, guest, &made)
		if unmade != nil {
			return nil, unmade
		}
		saved := inSnapshot(m, snapshot.Dir)
		m.Mode, m.SavedMemory, m.SavedState = monitor.Clone, saved.SavedMemory, saved.SavedState
		if err = create(m.Scratch, func(file *os.File) error { return disk.CopySparse(file, saved.Scratch) }); err == nil {
			channel, err = w.run(ctx, &m)
		}
		if err == nil || ctx.Err() != nil || errors.Is(err, syscall.ENOSPC) {
			snapshot.Close()
			break
		}
		snapshot.Spoil()
		snapshot.Close()
	}
	return channel, err
}

// snapshot finds or makes one. Its key is all that the guest has seen by then, and the tenant.
func (w *wall) snapshot(ctx context.Context, m monitor.Machine, guest *boot.Plan, made *bool) (*cache.Entry, error) {
	key := []any{w.plan.Tenant, guest, m.Memory, m.CPUs, w.kernel, w.monitor.Traits(), monitor.BootID()}
	for _, name := range []string{self, m.Image} {
		info, err := os.Stat(name)
		if err != nil {
			return nil, err
		}
		key = append(key, hostfs.Identify(info))
	}
	// Those who wait take turns if it cannot be made, so the wait has a bound of its own: a boot and a save.
	waiting, cancel := context.WithTimeoutCause(ctx, 2*w.bootPatience, fmt.Errorf("gave up after %v on another sandbox's boot of the same guest: %s", 2*w.bootPatience, slowHost))
	defer cancel()
	return w.cache.Get(waiting, "snapshot", key, func(dir string) error {
		*made = true
		return w.save(ctx, inSnapshot(m, dir), guest)
	})
}

// save boots a guest that is lent nothing and runs no workload.
func (w *wall) save(ctx context.Context, m monitor.Machine, guest *boot.Plan) error {
	m.SavingMemory, m.SavingState = "", ""
	m.Mode, m.Lent = monitor.Template, filepath.Join(w.plan.Folder, "nothing")
	for name, size := range map[string]int64{m.Lent: boot.LentSize, m.SavedMemory: w.memory, m.SavedState: 0} {
		if err := create(name, func(file *os.File) error { return file.Truncate(size) }); err != nil {
			return err
		}
	}
	channel, err := w.bootKernel(ctx, m, guest)
	if err != nil {
		return err
	}
	defer channel.Close()
	if err := w.patiently(ctx, "could not be saved", w.vm.Save); err != nil {
		return fmt.Errorf("%w\nto do without snapshots, set HOTCELL_MICROVM_CLONES=off", err)
	}
	return w.stop()
}

// run starts a monitor, and returns once its guest has answered.
func (w *wall) run(ctx context.Context, m *monitor.Machine) (channel net.Conn, err error) {
	err = w.patiently(ctx, "did not start", func(ctx context.Context) (err error) {
		if w.vm, err = w.monitor.Start(ctx, w.Jail, m); err != nil {
			return err
		}
		// On vsock, nobody listens until the guest has booted, and a restore breaks what connects too soon.
		return w.Retry(ctx, func() (err error) {
			if channel, err = w.vm.Dial(ctx); err != nil {
				return err
			} else if _, err = ask(ctx, channel, nil); err != nil {
				_ = channel.Close() // the first error is the one that matters
			}
			return err
		})
	})
	return channel, err
}

// wake makes the guest this sandbox, and puts the limits on the monitor.
func (w *wall) wake(ctx context.Context, channel net.Conn, wake *boot.Wake) error {
	var reply wire.Reply
	err := w.patiently(ctx, "did not wake", func(ctx context.Context) (err error) {
		if reply, err = ask(ctx, channel, fresh(wake)); err == nil {
			err = w.limitDisks(ctx)
		}
		return err
	})
	if err != nil {
		return err
	} else if reply.Error != "" {
		return fmt.Errorf("%.500s", reply.Error)
	}
	return w.settle()
}

// fresh gives a wake its entropy and its time.
func fresh(wake *boot.Wake) *boot.Wake {
	wake.Seed, wake.Time = make([]byte, 64), time.Now().UnixNano()
	_, _ = rand.Read(wake.Seed) // it never fails
	return wake
}

func (w *wall) limitDisks(ctx context.Context) error {
	if w.plan.Limits.IO <= 0 {
		return nil
	}
	return w.vm.LimitDisks(ctx, int64(w.plan.Limits.IO))
}

// settle has the limits hold from now on.
func (w *wall) settle() error {
	w.boot = w.Jail.Now().CPUTime
	return w.Throttle()
}

func ask(ctx context.Context, channel net.Conn, wake *boot.Wake) (reply wire.Reply, err error) {
	defer monitor.Bound(ctx, channel)()
	if err = wire.Write(channel, boot.Request{Wake: wake}); err == nil {
		err = wire.Read(channel, &reply, wire.MaxReply)
	}
	return reply, err
}

const slowHost = "on a slow host, raise HOTCELL_MICROVM_BOOT_TIMEOUT"

// patiently bounds a step of the guest's. If that fails, it ends the monitor and quotes its console.
func (w *wall) patiently(ctx context.Context, failure string, step func(context.Context) error) error {
	bounded, cancel := context.WithTimeoutCause(ctx, w.bootPatience, fmt.Errorf("it took over %v: %s", w.bootPatience, slowHost))
	defer cancel()
	err := step(bounded)
	if err == nil {
		return nil
	}
	if cause := context.Cause(bounded); cause != nil && !errors.Is(err, cause) {
		err = cause
	}
	undone := w.stop()
	if console := w.Console(); ctx.Err() == nil && len(console) > 0 {
		err = fmt.Errorf("%w; its console ends with:\n| %s", err, strings.Join(console, "\n| "))
	}
	return errors.Join(fmt.Errorf("the microVM %s: %w", failure, err), undone)
}
