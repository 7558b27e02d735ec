//go:build linux

package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"

	"github.com/hotcell-sandbox/hotcell/test/firecracker/link"
)

const (
	notStarted = "Not started"
	running    = "Running"
	paused     = "Paused"
)

// hardware is the part of the configuration that a snapshot keeps.
type hardware struct {
	Machine machineConfig
	Drives  []drive
	Vsock   *vsockConfig
}

type vmm struct {
	id   string
	exit chan error // ends the process

	mu sync.Mutex
	hardware
	state      string
	configured bool // for a boot, which rules out loading a snapshot
	source     *bootSource
	disks      map[string]*os.File // by drive id
	listener   net.Listener        // at uds_path
	qemu       *qemu
	link       *link.Link
}

func newVMM(id string) *vmm {
	m := &vmm{id: id, exit: make(chan error, 4), state: notStarted, disks: map[string]*os.File{}}
	m.Machine = machineConfig{VCPUs: 1, MemoryMiB: 128}
	return m
}

func (m *vmm) beforeBoot() error {
	if m.state != notStarted {
		return errors.New("the requested operation is not supported after starting the microVM")
	}
	return nil
}

func (m *vmm) afterBoot() error {
	if m.state == notStarted {
		return errors.New("the requested operation is not supported before starting the microVM")
	}
	return nil
}

// configuring counts a call even if it then fails.
func (m *vmm) configuring() error {
	m.configured = true
	return m.beforeBoot()
}

func (m *vmm) putMachine(c machineConfig) error {
	switch {
	case c.VCPUs < 1 || c.VCPUs > 32 || c.SMT && c.VCPUs > 1 && c.VCPUs%2 == 1:
		return errors.New("machine config error: the vCPU count must be 1 to 32, and 1 or even with SMT")
	case c.MemoryMiB == 0 || c.HugePages == "2M" && c.MemoryMiB%2 == 1:
		return errors.New("machine config error: the memory size must be a positive number of pages")
	}
	m.Machine = c
	return nil
}

func (m *vmm) act(a action) error {
	if a.Type == "InstanceStart" {
		if err := m.beforeBoot(); err != nil {
			return err
		}
		if err := m.boot(); err != nil {
			return fmt.Errorf("start microvm error: %w", err)
		}
		return nil
	}
	if err := m.afterBoot(); err != nil || a.Type == "FlushMetrics" {
		return err
	}
	return unsupported(a.Type)
}

// patchVM accepts the state that the guest is already in.
func (m *vmm) patchVM(p vmPatch) error {
	command, state := "cont", running
	if p.State == paused {
		command, state = "stop", paused
	}
	if _, err := m.qemu.call(command, nil); err != nil {
		return err
	}
	m.state = state
	return nil
}

// launch starts QEMU with the hardware and extra arguments, and leaves the guest paused.
func (m *vmm) launch(extra ...string) error {
	q, err := startQEMU(m.hardware, m.disks, extra, m.exit)
	if err != nil {
		return err
	}
	for i, d := range m.Drives {
		if err := q.throttle(i, d.Limiter); err != nil {
			q.kill()
			return err
		}
	}
	go func() {
		<-q.gone
		m.exit <- fmt.Errorf("QEMU ended: %s", q.cmd.ProcessState)
	}()
	m.qemu, m.link, m.state = q, link.New(q.port), paused
	return nil
}
