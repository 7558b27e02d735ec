//go:build linux

package monitor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/seccomp"
)

// QEMU runs machines of its type microvm.
type QEMU struct {
	traits Traits
	*installation
	// group is the one by which root's monitor opens KVM, if it needs one.
	group int
}

// Traits implements [Monitor].
func (q *QEMU) Traits() Traits { return q.traits }

// Start implements [Monitor].
func (q *QEMU) Start(ctx context.Context, j *Jail, m *Machine) (_ VM, err error) {
	if err := j.admit(m); err != nil {
		return nil, err
	}
	control, theirControl, err := socketPair()
	if err != nil {
		return nil, err
	}
	channel, theirChannel, err := socketPair()
	if err != nil {
		return nil, errors.Join(err, control.Close(), unix.Close(theirControl))
	}
	p := &program{
		argv: q.argv(m), env: []string{"QEMU_MODULE_DIR=" + qemuFiles, "LD_LIBRARY_PATH=" + qemuFiles},
		files: slices.Concat(m.files(), q.files()), group: q.group, more: []any{theirControl, theirChannel},
	}
	// QEMU asks to write the memory's file even where it maps it privately. A clone must not
	// be able to, so that request is answered with a descriptor that only reads.
	policy := seccomp.Monitor()
	if m.Mode == Clone {
		p.stdin = memoryFile
		policy.OpenAsStdin(unix.O_RDWR)
	}
	p.filter = policy.Compile()
	vm := &qemuVM{qmp: newQMP(control), channel: channel, state: m.SavedState, saving: m.SavingState}
	if err = errors.Join(j.confine(p), unix.Close(theirControl), unix.Close(theirChannel)); err == nil {
		err = vm.begin(ctx, m.Mode)
	}
	if err != nil {
		vm.Close()
		return nil, err
	}
	return vm, nil
}

// argv gives the guest no device but a serial console, the channel and the disks.
func (q *QEMU) argv(m *Machine) []string {
	accel, cpu, args := "kvm", "host", bootArgs+" reboot=t"
	if q.traits.Emulated {
		// With a thread for each processor, QEMU 7.2 now and then leaves them all spinning. Some
		// features only make emulation slower, and its guest cannot measure a busy host's clock.
		accel, cpu = "tcg,thread=single,tb-size="+strconv.Itoa(TranslationCache>>20), "max,la57=off,erms=off,fsrm=off"
		args += fmt.Sprintf(" mitigations=off init_on_alloc=0 no_timer_check tsc=reliable tsc_early_khz=%d", q.ClockKHz)
	}
	memory := fmt.Sprintf("id=memory,size=%dM,merge=off", m.Memory)
	argv := []string{
		q.Path, "-machine", "microvm,memory-backend=memory", "-accel", accel, "-cpu", cpu, "-smp", strconv.Itoa(m.CPUs), "-m", fmt.Sprint(m.Memory, "M"),
		"-nodefaults", "-no-user-config", "-nic", "none", "-display", "none", "-no-reboot", "-L", qemuFiles,
		"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
		"-chardev", "socket,id=console,fd=1", "-serial", "chardev:console",
		"-chardev", "socket,id=control,fd=3", "-mon", "control,mode=control",
	}
	switch m.Mode {
	case Boot:
		argv = append(argv, "-object", "memory-backend-ram,"+memory)
	case Resume:
		argv = append(argv, "-object", "memory-backend-ram,"+memory, "-incoming", "defer", "-S")
	case Template:
		argv = append(argv, "-object", "memory-backend-file,share=on,mem-path="+memoryFile+","+memory)
	case Clone:
		argv = append(argv, "-object", "memory-backend-file,share=off,mem-path="+memoryFile+","+memory, "-incoming", "defer")
	}
	if m.boots() {
		argv = append(argv, "-kernel", kernelFile, "-initrd", initramfsFile, "-append", args)
	}
	argv = append(argv, "-chardev", "socket,id=channel,fd=4", "-device", "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=channel,nr=1")
	for _, name := range disks {
		// Nothing outlives the guest, so nothing is flushed. A full host is the guest's error, and no pause.
		drive := fmt.Sprintf("if=none,id=%s,file=/%[1]s,format=raw,file.locking=off,cache=unsafe,werror=report,readonly=%t", name, name != writableDisk)
		argv = append(argv, "-drive", drive, "-device", "virtio-blk-device,queue-size=64,drive="+name)
	}
	return append(argv, "-name", m.ID)
}

// TranslationCache is the memory in which an emulator keeps the guest's code.
const TranslationCache = 128 << 20

// qemuFiles is the folder of a jail that has QEMU's libraries, modules and firmware.
const qemuFiles = "/qemu"

func (q *QEMU) files() []file {
	files := []file{{from: q.Path, at: q.Path}}
	if q.Loader != "" {
		files = append(files, file{from: q.Loader, at: q.Loader})
	}
	for _, name := range q.Files {
		files = append(files, file{from: name, at: qemuFiles + "/" + path.Base(name)})
	}
	if !q.traits.Emulated {
		files = append(files, file{from: kvm, at: kvm})
	}
	return files
}

type qemuVM struct {
	*qmp
	channel net.Conn
	// state is the path on the host of its snapshot's, and saving that of the next.
	state, saving string
}

func (vm *qemuVM) begin(ctx context.Context, mode Mode) error {
	if err := vm.call(ctx, "qmp_capabilities", nil); err != nil || mode == Boot {
		return err
	} else if err := vm.leaveOutMemory(ctx, mode != Resume); err != nil || mode == Template {
		return err
	} else if mode == Clone {
		return vm.migrate(ctx, "migrate-incoming", vm.state, unix.O_RDONLY, &vm.resumed)
	} else if err := vm.migrate(ctx, "migrate-incoming", vm.state, unix.O_RDONLY, &vm.migrated); err != nil {
		return err
	}
	return vm.Continue(ctx)
}

// leaveOutMemory is for a state whose memory is in a file already.
func (vm *qemuVM) leaveOutMemory(ctx context.Context, leave bool) error {
	type capability struct {
		Name  string `json:"capability"`
		State bool   `json:"state"`
	}
	return vm.call(ctx, "migrate-set-capabilities", arguments{"capabilities": []capability{{"x-ignore-shared", leave}, {"events", true}}})
}

func (vm *qemuVM) Save(ctx context.Context) error {
	return vm.migrate(ctx, "migrate", vm.state, unix.O_WRONLY, &vm.migrated)
}

func (vm *qemuVM) Pause(ctx context.Context) error    { return vm.call(ctx, "stop", nil) }
func (vm *qemuVM) Continue(ctx context.Context) error { return vm.call(ctx, "cont", nil) }

func (vm *qemuVM) Snapshot(ctx context.Context) error {
	if err := vm.leaveOutMemory(ctx, false); err != nil {
		return err
	} else if err := vm.call(ctx, "migrate-set-parameters", arguments{"max-bandwidth": 1 << 40}); err != nil {
		return err
	}
	vm.migrated = false
	return vm.migrate(ctx, "migrate", vm.saving, unix.O_WRONLY, &vm.migrated)
}

func (vm *qemuVM) migrate(ctx context.Context, command, path string, access int, done *bool) error {
	state, err := unix.Open(path, access|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(state)
	if err := vm.call(ctx, "getfd", arguments{"fdname": "state"}, state); err != nil {
		return err
	} else if err := vm.call(ctx, command, arguments{"uri": "fd:state"}); err != nil {
		return err
	}
	return vm.await(ctx, done)
}

// Dial succeeds once, since the port has one end on the host.
func (vm *qemuVM) Dial(context.Context) (net.Conn, error) {
	channel := vm.channel
	if vm.channel = nil; channel == nil {
		return nil, net.ErrClosed
	}
	return channel, nil
}

func (vm *qemuVM) LimitDisks(ctx context.Context, rate int64) (err error) {
	for i := 0; i < len(disks) && err == nil; i++ {
		err = vm.call(ctx, "block_set_io_throttle", arguments{"device": disks[i], "bps": rate, "bps_rd": 0, "bps_wr": 0, "iops": 0, "iops_rd": 0, "iops_wr": 0})
	}
	return err
}

func (vm *qemuVM) Close() {
	if _ = vm.conn.Close(); vm.channel != nil { // nothing is left to send on either
		_ = vm.channel.Close()
	}
}
