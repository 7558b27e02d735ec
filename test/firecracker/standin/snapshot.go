//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

// saved is the content of the state file. QEMU's migration stream fills the memory file from its start.
type saved struct {
	Hardware hardware
	InMemory int64  // how much of the stream is in the memory file
	Overflow []byte // the rest, for a guest whose memory is full
}

func (h hardware) memorySize() int64 { return int64(h.Machine.MemoryMiB) << 20 }

// createSnapshot writes both files in place, creating them if need be.
func (m *vmm) createSnapshot(c snapshotCreate) error {
	if m.state != paused {
		return errors.New("create snapshot error: the microVM is not paused")
	}
	if c.Type == "Diff" {
		return unsupported("diff snapshots")
	}
	defer m.link.Reset() // Even a failed attempt costs the guest its connections.
	memory, err := os.OpenFile(c.MemoryPath, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return fmt.Errorf("create snapshot error: %w", err)
	}
	defer memory.Close()
	s := saved{Hardware: m.hardware}
	err = m.qemu.migrate("migrate", func(stream io.ReadWriter) (err error) {
		if s.InMemory, err = io.Copy(memory, io.LimitReader(stream, m.memorySize())); err == nil {
			s.Overflow, err = io.ReadAll(stream)
		}
		return err
	})
	// The real file has no holes either.
	zeros := make([]byte, 1<<20)
	for left := m.memorySize() - s.InMemory; left > 0 && err == nil; left -= int64(len(zeros)) {
		_, err = memory.Write(zeros[:min(left, int64(len(zeros)))])
	}
	if err == nil {
		text, _ := json.Marshal(s)
		err = os.WriteFile(c.Path, text, 0o666)
	}
	if err != nil {
		return fmt.Errorf("create snapshot error: %w", err)
	}
	return nil
}

func (m *vmm) loadSnapshot(l snapshotLoad) error {
	switch {
	case (l.Backend == nil) == (l.MemoryPath == nil):
		return errors.New("exactly one of `mem_backend` and `mem_file_path` is required")
	case m.configured:
		return errors.New("load snapshot error: not allowed after configuring boot-specific resources")
	case l.Backend != nil && l.Backend.Type != "File":
		return unsupported("the Uffd backend")
	case l.Backend != nil:
		l.MemoryPath = &l.Backend.Path
	}
	err := m.restore(l)
	if err != nil {
		err = fmt.Errorf("load snapshot error: %w", err)
		m.exit <- err
	}
	return err
}

func (m *vmm) restore(l snapshotLoad) error {
	text, err := os.ReadFile(l.Path)
	if err != nil {
		return err
	}
	var s saved
	if err := json.Unmarshal(text, &s); err != nil {
		return fmt.Errorf("%s: %w", l.Path, err)
	}
	memory, err := os.Open(*l.MemoryPath)
	if err != nil {
		return err
	}
	defer memory.Close()
	if info, err := memory.Stat(); err != nil || info.Size() < s.Hardware.memorySize() {
		return errors.New("the memory file is smaller than the guest's memory")
	}
	if err := m.reattach(s.Hardware, l); err != nil {
		return err
	}
	if err := m.launch("-incoming", "defer"); err != nil {
		return err
	}
	if err := m.qemu.migrate("migrate-incoming", func(stream io.ReadWriter) error {
		_, err := io.Copy(stream, io.MultiReader(io.LimitReader(memory, s.InMemory), bytes.NewReader(s.Overflow)))
		return err
	}); err != nil {
		return err
	}
	m.link.Reset()
	m.serveVsock()
	if l.Resume {
		return m.patchVM(vmPatch{"Resumed"})
	}
	return nil
}

// reattach opens the drives and the vsock socket at the paths that they had.
func (m *vmm) reattach(h hardware, l snapshotLoad) error {
	if len(l.Networks) > 0 || l.Vsock != nil && h.Vsock == nil {
		return errors.New("an override names a device that the snapshot lacks")
	}
	if l.Vsock != nil {
		h.Vsock.Path = l.Vsock.Path
	}
	err := m.putMachine(h.Machine)
	for _, d := range h.Drives {
		err = errors.Join(err, m.putDrive(d.ID, d))
	}
	if h.Vsock != nil {
		err = errors.Join(err, m.putVsock(*h.Vsock))
	}
	return err
}

// migrate runs a migration in either direction, while transfer reads or writes its stream.
func (q *qemu) migrate(command string, transfer func(io.ReadWriter) error) error {
	ours, theirs, err := socketPair()
	if err != nil {
		return err
	}
	do := func(command string, args object, fds ...int) (status string) {
		if err == nil {
			status, err = q.call(command, args, fds...)
		}
		return status
	}
	if do("query-status", nil) == "postmigrate" { // QEMU saves a guest again only if it has run since.
		do("cont", nil)
		do("stop", nil)
	}
	do("migrate-set-parameters", object{"max-bandwidth": int64(1) << 40})
	do("getfd", object{"fdname": "stream"}, int(theirs.Fd()))
	theirs.Close()
	do(command, object{"uri": "fd:stream"})
	if err == nil {
		err = transfer(ours)
	}
	ours.Close()
	for ; err == nil; time.Sleep(2 * time.Millisecond) {
		switch do("query-migrate", nil) {
		case "completed":
			return nil
		case "failed":
			return errors.New("QEMU's migration failed")
		}
	}
	return err
}
