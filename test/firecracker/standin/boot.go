//go:build linux

package main

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

const (
	defaultArgs = "reboot=k panic=1 nomodule 8250.nr_uarts=0 i8042.noaux i8042.nomux i8042.dumbkbd swiotlb=noforce"
	// QEMU's microvm has no keyboard controller to reset it, so a triple fault does. The rest saves time.
	emulationArgs = "reboot=t cryptomgr.notests mitigations=off tsc=reliable no_timer_check rcupdate.rcu_expedited=1 " +
		"initcall_blacklist=tracer_init_tracefs,trace_eval_init"
)

var tscKHz = "1000000" // set by Install

func (m *vmm) putBootSource(s bootSource) error {
	for _, path := range []*string{&s.Kernel, s.Initrd} {
		if path == nil {
			continue
		}
		f, err := os.Open(*path)
		if err != nil {
			return fmt.Errorf("boot source error: %w", err)
		}
		f.Close()
	}
	if s.Args == nil {
		s.Args = new(defaultArgs)
	}
	if len(*s.Args) >= 2048 || strings.ContainsFunc(*s.Args, func(r rune) bool { return r < ' ' || r > '~' }) {
		return errors.New("boot source error: the kernel command line must be under 2048 bytes of printable ASCII")
	}
	m.source = &s
	return nil
}

func (m *vmm) boot() error {
	if m.source == nil {
		return errors.New("cannot start microvm without kernel configuration")
	}
	kernel, err := elf.Open(m.source.Kernel)
	if err != nil {
		return fmt.Errorf("the kernel must be an uncompressed ELF image: %w", err)
	}
	kernel.Close()
	if m.source.Initrd == nil {
		return unsupported("booting without an initrd")
	}
	initrd, err := withBridge(*m.source.Initrd)
	if err != nil {
		return err
	}
	defer os.Remove(initrd)
	if err := m.launch("-kernel", m.source.Kernel, "-initrd", initrd, "-append", m.commandLine()); err != nil {
		return err
	}
	m.serveVsock()
	return m.patchVM(vmPatch{"Resumed"})
}

func (m *vmm) commandLine() string {
	args, _, _ := strings.Cut(*m.source.Args, " -- ")
	if len(m.Drives) > 0 && m.Drives[0].Root {
		root, mode := "/dev/vda", " rw"
		if id := m.Drives[0].PartUUID; id != nil {
			root = "PARTUUID=" + *id
		}
		if m.Drives[0].ReadOnly {
			mode = " ro"
		}
		args += " root=" + root + mode
	}
	return args + " " + emulationArgs + " tsc_early_khz=" + tscKHz + " rdinit=/.standin/bridge"
}

// withBridge writes a copy of the initrd followed by the archive that Install put at the end of this executable.
func withBridge(path string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		self = os.Args[0] // A jail has no /proc.
	}
	program, programErr := os.ReadFile(self)
	initrd, err := os.ReadFile(path)
	if err := errors.Join(err, programErr); err != nil {
		return "", err
	}
	end := len(program) - 4
	archive := program[max(0, end-int(binary.LittleEndian.Uint32(program[end:]))):end]
	if !strings.HasPrefix(string(archive), "070701") {
		return "", errors.New("this program was not built by Install")
	}
	f, err := os.CreateTemp(scratchDir, "initrd")
	if errors.Is(err, os.ErrNotExist) {
		f, err = os.CreateTemp("", "initrd")
	}
	if err != nil {
		return "", err
	}
	_, err = f.Write(slices.Concat(initrd, make([]byte, -len(initrd)&3), archive))
	return f.Name(), errors.Join(err, f.Close())
}
