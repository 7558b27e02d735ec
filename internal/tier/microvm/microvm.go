//go:build linux

// Package microvm is the tier whose workload runs on a kernel of its own, in a virtual machine that
// has no network device.
//
// Package monitor builds the wall, and package boot is what runs first within it. Here, start.go
// boots and clones machines, guest.go says what is in them, and disks.go makes their disks.
package microvm

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/boot"
	"github.com/hotcell-sandbox/hotcell/internal/guest/sudo"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
	"github.com/hotcell-sandbox/hotcell/internal/linux/disk"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/local"
	"github.com/hotcell-sandbox/hotcell/internal/tier/microvm/kernel"
	"github.com/hotcell-sandbox/hotcell/internal/tier/microvm/monitor"
)

// Tier builds sandboxes with Firecracker or QEMU.
type Tier struct {
	// Cgroups is the cgroup beneath which the monitors go.
	Cgroups *cgroup.Parent
	// Home is the folder of the kernel and the cache.
	Home string
}

// Name implements [tier.Tier].
func (Tier) Name() contract.Tier { return contract.MicroVM }

// footprint is about what a monitor and its guest take before any workload runs.
const footprint = 64 << 20

// Traits implements [tier.Tier].
func (Tier) Traits() tier.Traits {
	return tier.Traits{
		Network: true, ImageOnly: true, SavesFiles: true, SavesMemory: true, Footprint: footprint,
		Untested: "not yet run on KVM: QEMU has been tested under emulation, and Firecracker only against a stand-in for its API",
	}
}

// Account implements [tier.Tier].
func (Tier) Account(_ string, user contract.User) image.Account { return image.AccountOf(user) }

// Owners implements [tier.Tier]. The layers are those that a container would use. What is lent
// gets its owner on a disk, whoever the account is.
func (Tier) Owners(int) (owners.Scheme, error) { return local.ImageOwners(image.UserID) }

type wall struct {
	*monitor.Jail
	*settings
	plan    *tier.Plan
	kernel  *kernel.Kernel
	monitor monitor.Monitor
	// memory is the guest's in bytes, and cpus its processors.
	memory int64
	cpus   int

	vm      monitor.VM
	channel *channel
	// mend is set from a snapshot that breaks the channel's connection.
	mend func(net.Conn)
	// imageSum is set for a session, and renewal from a restore until its agent is woken.
	imageSum string
	renewal  *boot.Wake
	// boot is the CPU time that the monitor had used when the sandbox was ready.
	boot time.Duration
	// inside holds the agent's latest meters.
	inside atomic.Pointer[wire.Meters]
}

// Prepare implements [tier.Tier].
func (t Tier) Prepare(plan *tier.Plan) (_ tier.Wall, err error) {
	w := &wall{plan: plan}
	if w.settings, err = readSettings(t.Home); err != nil {
		return nil, err
	} else if w.monitor, err = w.findMonitor(plan.Context); err != nil {
		return nil, err
	} else if w.kernel, err = kernel.Find(t.Home); err != nil {
		return nil, err
	} else if w.memory, err = guestMemory(plan.Limits.Memory); err != nil {
		return nil, err
	}
	bounded := *plan
	bounded.Limits = w.monitorLimits()
	if w.Jail, err = monitor.NewJail(&bounded, t.Cgroups); err != nil {
		return nil, err
	}
	// Firecracker has no more. An emulator runs them all on one thread.
	const mostCPUs = 32
	if w.cpus = min(w.CPUs, mostCPUs); w.emulated && plan.Limits.CPUs <= 0 {
		w.cpus = 1
	}
	if plan.Session {
		plan.Image.AddSudo(sudo.Name, boot.AgentPath)
		if w.imageSum, err = w.sumImage(plan.Context); err != nil {
			return nil, err
		}
	}
	w.inside.Store(new(wire.Meters))
	w.describe()
	return w, nil
}

// guestMemory adds what the guest's kernel and the agent need, so that the limit is all the workload's.
func guestMemory(limit contract.Size) (int64, error) {
	// The guest's kernel spends a part of any size at once, on its table of pages.
	var host unix.Sysinfo_t
	if unix.Sysinfo(&host) == nil && uint64(limit) > max(host.Totalram*uint64(host.Unit), 4<<30) {
		return 0, fmt.Errorf("a microVM cannot have %s of memory, which is more than the host: lower the memory limit", limit)
	}
	const reserve, step = 192 << 20, 2 << 20
	return (int64(limit) + int64(limit)/32 + reserve + step - 1) / step * step, nil
}

// monitorLimits are those of the monitor as a whole.
func (w *wall) monitorLimits() contract.Limits {
	// Beside its own heap, the host keeps page tables for it. Its threads are mostly for the disks.
	const own, threads = 128 << 20, 256
	limits := w.plan.Limits
	if limits.Memory, limits.Pids = contract.Size(w.memory+w.memory/128+own), threads; w.emulated {
		limits.Memory += monitor.TranslationCache
	}
	return limits
}

// emulation is the notice, and the assumption, of a sandbox that has no KVM.
const emulation = "HOTCELL_MICROVM_ACCEL=tcg: the microVM is emulated, which is not a security boundary"

func (w *wall) describe() {
	f, p, traits := w.Facts(), w.plan, w.monitor.Traits()
	f.Workspace, f.Root, f.Ports, f.FreezesAgent, f.OpenFiles = p.Image.Dir, true, true, true, boot.MostFiles
	f.Residue = append(f.Residue, tier.Residue{Kind: tier.Folder, Path: p.Folder})
	f.Trusted = append(f.Trusted, traits.Component, receipt.Component{Name: "guest linux", Version: w.kernel.Release, Digest: "sha256:" + w.kernel.SHA256})
	f.Assumptions = []string{
		"KVM and the processor are sound, and so is the monitor, or else its jail",
		"the host cannot see into the guest: the meters of memory and processes, and that all have ended before an export, are the agent's word",
	}
	if traits.Emulated {
		f.Notice, f.Assumptions[0] = emulation, emulation
	}
	if p.Image.Layers.Owners.Kind == owners.Flat {
		f.Assumptions = append(f.Assumptions, "the host gives the caller one id, so all of the image's files belong to the account")
	}

	// The guest's size bounds its processes too. Only the monitor's own memory rests on the host's cgroup.
	memory := f.Enforcers[contract.LimitMemory]
	memory.Name = fmt.Sprintf("the guest's cgroup, its size of %s, and %s for the monitor", contract.Size(w.memory), memory.Name)
	f.Enforcers[contract.LimitMemory] = memory
	const onDisk = "ext4 in the guest, and the size of its disk"
	for limit, name := range map[contract.Limit]string{
		contract.LimitPids: "the guest's cgroup", contract.LimitOpenFiles: "the guest's rlimit",
		contract.LimitDisk: onDisk, contract.LimitInodes: onDisk, contract.LimitIO: "the monitor",
	} {
		f.Enforcers[limit] = tier.Enforcer{Name: name}
	}

	f.Mounts = []receipt.Mount{{Path: "/", Source: "scratch over the image", Writable: true}, {Path: boot.SharedMemory, Source: "scratch", Writable: true}}
	f.Areas = wire.Areas{Own: p.Own(), List: []wire.Area{{Name: wire.RootArea, Path: "/", Overlay: true}, {Name: "dev-shm", Path: boot.SharedMemory}}}
	if p.Workspace != nil {
		f.Areas.List = append(f.Areas.List, wire.Area{Name: wire.WorkspaceArea, Path: contract.Workspace, Overlay: true})
		f.Mounts = append(f.Mounts, receipt.Mount{Path: contract.Workspace, Source: "scratch over a copy of " + p.Workspace.Dir, Writable: true})
	}
	for _, in := range p.Inputs {
		f.Mounts = append(f.Mounts, receipt.Mount{Path: in.Path, Source: "a copy of " + in.Source})
	}
}

// Unthrottle lifts the disks' limits too, since a process that waits for one cannot die.
func (w *wall) Unthrottle() {
	if w.Jail.Unthrottle(); w.vm != nil && w.plan.Limits.IO > 0 {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = w.vm.LimitDisks(ctx, 0) // without it, the agent may be late
	}
}

func (w *wall) Hold() tier.Held {
	held := w.Jail.Hold()
	if parts, err := disk.Parts(w.scratchPath()); err == nil {
		held.Disk = &tier.Disk{Path: w.scratchPath(), Parts: parts}
	}
	return held
}

// Settle has only the agent's word. The host checks what is exported all the same.
func (*wall) Settle() error { return nil }

// stop ends the monitor, if there is one.
func (w *wall) stop() error {
	err := w.Jail.Destroy()
	if w.mend != nil {
		w.mend(nil)
	}
	if w.vm != nil {
		w.vm.Close()
		w.vm = nil
	}
	return err
}

func (w *wall) Destroy() error {
	if err := w.stop(); err != nil {
		return err
	}
	return os.RemoveAll(w.plan.Folder)
}

// LastWords prefers the cause of a panic to the trace that follows it.
func (w *wall) LastWords() (line string) {
	for _, line = range w.Console() {
		if strings.Contains(line, "panic") || strings.HasPrefix(line, "fatal error: ") {
			break
		}
	}
	return fmt.Sprintf("%.500s", line)
}
