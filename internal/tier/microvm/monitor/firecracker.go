//go:build linux

package monitor

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/guest/boot"
	"github.com/hotcell-sandbox/hotcell/internal/linux/disk"
)

// Firecracker runs machines under its jailer. The calls are those of its published API.
type Firecracker struct {
	traits       Traits
	path, jailer string
	// size is that of its executable.
	size int64
}

// Traits implements [Monitor].
func (f *Firecracker) Traits() Traits { return f.traits }

// Start implements [Monitor].
func (f *Firecracker) Start(ctx context.Context, j *Jail, m *Machine) (VM, error) {
	if err := j.admit(m); err != nil {
		return nil, err
	} else if err := j.underJailer(f, m); err != nil {
		return nil, err
	}
	vm := &firecrackerVM{jail: j, memory: m.SavedMemory}
	err := j.Retry(ctx, func() (err error) {
		vm.api, err = j.dialJailed(ctx, apiSocket)
		return err
	})
	if err != nil {
		return nil, err
	} else if err := vm.call(ctx, startingCalls(m)...); err != nil {
		vm.Close()
		return nil, err
	}
	return vm, nil
}

type call struct {
	method, path string
	body         arguments
}

// startingCalls give the guest no device but a serial console, the channel and the disks.
func startingCalls(m *Machine) []call {
	if !m.boots() {
		// The file is mapped privately, and the snapshot has the rest of the machine.
		memory := arguments{"backend_type": "File", "backend_path": memoryFile}
		return []call{{http.MethodPut, "/snapshot/load", arguments{"snapshot_path": stateFile, "mem_backend": memory, "resume_vm": true}}}
	}
	const guestCID = 3 // the lowest, and nothing else is in its jail
	calls := []call{
		{http.MethodPut, "/machine-config", arguments{"vcpu_count": m.CPUs, "mem_size_mib": m.Memory}},
		{http.MethodPut, "/boot-source", arguments{
			"kernel_image_path": kernelFile, "initrd_path": initramfsFile, "boot_args": bootArgs + " reboot=k i8042.noaux i8042.nomux i8042.dumbkbd",
		}},
		{http.MethodPut, "/vsock", arguments{"guest_cid": guestCID, "uds_path": "/" + vsockSocket}},
	}
	for _, name := range disks {
		calls = append(calls, call{http.MethodPut, "/drives/" + name, arguments{
			"drive_id": name, "path_on_host": "/" + name, "is_root_device": false, "is_read_only": name != writableDisk, "cache_type": "Unsafe",
		}})
	}
	return append(calls, call{http.MethodPut, "/actions", arguments{"action_type": "InstanceStart"}})
}

type firecrackerVM struct {
	jail *Jail
	api  net.Conn
	// memory is the path on the host of a snapshot's.
	memory string
}

func (vm *firecrackerVM) Save(ctx context.Context) error {
	if err := vm.call(ctx, become("Paused"), snapshotTo(stateFile, memoryFile)); err != nil {
		return err
	}
	// It writes even the memory that the guest has never used.
	return disk.PunchZeros(vm.memory)
}

func become(state string) call { return call{http.MethodPatch, "/vm", arguments{"state": state}} }

func snapshotTo(state, memory string) call {
	return call{http.MethodPut, "/snapshot/create", arguments{"snapshot_type": "Full", "snapshot_path": state, "mem_file_path": memory}}
}

func (vm *firecrackerVM) Pause(ctx context.Context) error    { return vm.call(ctx, become("Paused")) }
func (vm *firecrackerVM) Continue(ctx context.Context) error { return vm.call(ctx, become("Resumed")) }

func (vm *firecrackerVM) Snapshot(ctx context.Context) error {
	return vm.call(ctx, snapshotTo(savingState, savingMemory))
}

func (vm *firecrackerVM) LimitDisks(ctx context.Context, rate int64) error {
	// A bucket starts full, so it is a small one. One of no size is no limit.
	const refills = 10
	bucket := arguments{"size": rate / refills, "refill_time": (time.Second / refills).Milliseconds()}
	var calls []call
	for _, name := range disks {
		calls = append(calls, call{http.MethodPatch, "/drives/" + name, arguments{"drive_id": name, "rate_limiter": arguments{"bandwidth": bucket}}})
	}
	return vm.call(ctx, calls...)
}

// Dial fails while the guest is not yet listening. Some releases lose a request that comes just
// after a restore, so it does not wait long.
func (vm *firecrackerVM) Dial(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	conn, err := vm.jail.dialJailed(ctx, vsockSocket)
	if err != nil {
		return nil, err
	}
	defer Bound(ctx, conn)()
	_, err = fmt.Fprintf(conn, "CONNECT %d\n", boot.VsockPort)
	// The guest says nothing until it is asked, so nothing after the line is read.
	var line string
	if err == nil {
		line, err = bufio.NewReader(io.LimitReader(conn, 32)).ReadString('\n')
	}
	if _, unknown := fmt.Sscanf(line, "OK %d\n", new(uint32)); err == nil && unknown != nil {
		err = fmt.Errorf("the vsock of Firecracker answered %q", line)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func (vm *firecrackerVM) Close() { _ = vm.api.Close() } // it may be closed already

// call makes calls in turn, until one fails.
func (vm *firecrackerVM) call(ctx context.Context, calls ...call) error {
	defer Bound(ctx, vm.api)()
	for _, c := range calls {
		if err := c.exchange(vm.api); err != nil {
			return fmt.Errorf("%s %s to Firecracker: %w", c.method, c.path, err)
		}
	}
	return nil
}

func (c call) exchange(conn io.ReadWriter) error {
	body, err := json.Marshal(c.body)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(c.method, "http://localhost"+c.path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if request.Header.Set("Content-Type", "application/json"); request.Write(conn) != nil {
		return errors.New("it has ended")
	}
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxAnswer)), request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNoContent {
		return nil
	}
	var fault struct {
		Message string `json:"fault_message"`
	}
	_ = json.NewDecoder(response.Body).Decode(&fault) // without it, the status must do
	return fmt.Errorf("status %d: %.500s", response.StatusCode, fault.Message)
}
