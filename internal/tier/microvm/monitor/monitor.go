//go:build linux

// Package monitor runs one virtual machine in one confined process, on Firecracker or on QEMU.
//
// jail.go and jailer.go build the wall around that process, and are the files to read first.
// A monitor that its guest has taken is as hostile as the guest, so its answers are bounded.
package monitor

import (
	"context"
	"net"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/hostfs"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// A Monitor is a program that runs virtual machines.
type Monitor interface {
	Traits() Traits
	// Start returns once the guest is running. The jail must be destroyed, even after an error.
	Start(ctx context.Context, jail *Jail, m *Machine) (VM, error)
}

// Traits tell one monitor from another.
type Traits struct {
	receipt.Component
	// File is the identity of its executable. Only the one that saved a snapshot can load it.
	File hostfs.Identity
	// Vsock is set if the channel is that, and not a serial port.
	Vsock bool
	// Emulated is set if the guest's code is translated, and not run by KVM.
	Emulated bool
}

// A VM is a machine that is running. Closing it leaves that to its jail to end.
type VM interface {
	// Dial returns a byte stream to the guest's first process, which the caller closes.
	Dial(ctx context.Context) (net.Conn, error)
	// Save stops the guest for good, and completes its snapshot.
	Save(ctx context.Context) error
	// Pause stops the guest until Continue. Meanwhile Snapshot writes it to the files for that.
	Pause(ctx context.Context) error
	Snapshot(ctx context.Context) error
	Continue(ctx context.Context) error
	// LimitDisks sets the bytes a second of each, or with 0 lifts the limit.
	LimitDisks(ctx context.Context, rate int64) error
	Close()
}

// A Mode says how a machine starts.
type Mode int

// The modes.
const (
	// Boot starts the kernel, and so does Template, for a machine that will be saved.
	Boot Mode = iota
	Template
	// Clone starts from a snapshot, which it cannot change.
	Clone
	// Resume is Clone for what [VM.Snapshot] wrote.
	Resume
)

// A Machine has three disks and a channel, and no network. Its files are paths of the host.
type Machine struct {
	Mode Mode
	// ID is the sandbox's, for whoever lists the host's processes.
	ID string
	// Memory is in MiB.
	Memory int64
	CPUs   int
	// Of the disks, only Scratch can be written.
	Image, Scratch, Lent string
	// Kernel and Initramfs are for a boot.
	Kernel, Initramfs string
	// SavedMemory and SavedState are a snapshot. For a template they are empty files.
	SavedMemory, SavedState string
	// SavingMemory and SavingState are empty files, for a machine that may be saved while it runs.
	SavingMemory, SavingState string
}

// Paths in a jail. A snapshot names the disks, so they are the same in every one.
const (
	kernelFile, initramfsFile = "/kernel", "/initramfs"
	memoryFile, stateFile     = "/memory", "/state"
	savingMemory, savingState = "/saving-memory", "/saving-state"
)

// disks lists their names. Each is a file at the top of the jail.
var disks = [...]string{"image", writableDisk, "lent"}

const writableDisk = "scratch"

// A file is one of the host's that a monitor sees.
type file struct {
	from, at string
	writable bool
}

func (m *Machine) boots() bool { return m.Mode == Boot || m.Mode == Template }

func (m *Machine) files() []file {
	files := []file{{m.Image, "/" + disks[0], false}, {m.Scratch, "/" + disks[1], true}, {m.Lent, "/" + disks[2], false}}
	if m.SavingState != "" {
		files = append(files, file{m.SavingMemory, savingMemory, true}, file{m.SavingState, savingState, true})
	}
	if m.boots() {
		files = append(files, file{m.Kernel, kernelFile, false}, file{m.Initramfs, initramfsFile, false})
	}
	if m.Mode != Boot {
		files = append(files, file{m.SavedMemory, memoryFile, m.Mode == Template}, file{m.SavedState, stateFile, m.Mode == Template})
	}
	return files
}

// bootArgs are the kernel's under any monitor. A panic ends the machine at once. A pause is no
// lockup. The rest spares a boot some waiting, and what nothing uses.
const bootArgs = "console=ttyS0 quiet panic=-1 pci=off nosoftlockup rcupdate.rcu_cpu_stall_suppress=1 " +
	"rootfstype=ramfs retain_initrd cryptomgr.notests rcupdate.rcu_expedited=1 initcall_blacklist=tracer_init_tracefs,trace_eval_init"

// Bound makes a connection's reads and writes fail once ctx ends, until release is called.
func Bound(ctx context.Context, conn net.Conn) (release func()) {
	// Either fails only on a connection that is closed.
	fired := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = conn.SetDeadline(time.Unix(1, 0))
		close(fired)
	})
	return func() {
		if !stop() {
			<-fired
			_ = conn.SetDeadline(time.Time{})
		}
	}
}
