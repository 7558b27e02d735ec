//go:build linux

package microvm

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"

	"github.com/hotcell-sandbox/hotcell/internal/guest/boot"
	"github.com/hotcell-sandbox/hotcell/internal/guest/bundle"
	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
	"github.com/hotcell-sandbox/hotcell/internal/tier/microvm/monitor"
)

// This file saves a sandbox that has run, and starts another from that. The host parses none of it.

// A part is a file of a machine, and its name in a snapshot. There it is its size in eight bytes,
// and then its content without the holes.
type part struct{ name, path string }

func (w *wall) parts(memory, state string) []part {
	return []part{{"memory", memory}, {"state", state}, {"disk", w.scratchPath()}, {"lent", w.lentPath()}}
}

// Runtime implements [tier.Saving]. The guest has the image's disk mounted, so that must be the very same.
func (w *wall) Runtime() string {
	traits := w.monitor.Traits()
	return fmt.Sprintf("%s %s, emulated %t, %d MiB, %d processors, pinned ports %v, image's disk %s",
		traits.Name, traits.Version, traits.Emulated, w.memory>>20, w.cpus, w.plan.Loopback, w.imageSum)
}

// Stop implements [tier.Saving].
func (w *wall) Stop(ctx context.Context) (goOn func() error, _ error) {
	vm := w.vm
	if err := vm.Pause(ctx); err != nil {
		return nil, err
	}
	w.mend = nil
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), w.bootPatience)
		defer cancel()
		err := vm.Continue(ctx)
		if w.mend == nil {
			return err
		}
		var next net.Conn
		if err == nil {
			next, err = w.dial(ctx, vm)
		}
		w.mend(next)
		return err
	}, nil
}

// dial connects to a guest whose agent is hushed. A connection that comes too soon after a snapshot is broken
// with the old one, so each is put to the test.
func (w *wall) dial(ctx context.Context, vm monitor.VM) (conn net.Conn, err error) {
	err = w.Retry(ctx, func() (err error) {
		if conn, err = vm.Dial(ctx); err != nil {
			return err
		}
		defer monitor.Bound(ctx, conn)()
		probe := mux.Probe()
		if _, err = conn.Write(probe); err == nil {
			_, err = io.ReadFull(conn, probe)
		}
		if err != nil {
			_ = conn.Close() // the first error is the one that matters
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// Save implements [tier.Saving].
func (w *wall) Save(ctx context.Context, dir string) error {
	memory, state := w.savingPaths()
	defer os.Truncate(memory, 0) //nolint:errcheck // They go with the sandbox.
	defer os.Truncate(state, 0)  //nolint:errcheck // As above.
	if w.monitor.Traits().Vsock {
		w.mend = w.channel.expectBreak()
	}
	err := w.vm.Snapshot(ctx)
	for _, p := range w.parts(memory, state) {
		if err = cmp.Or(err, context.Cause(ctx)); err == nil {
			err = create(filepath.Join(dir, p.name), p.pack)
		}
	}
	return err
}

func (w *wall) savingPaths() (memory, state string) {
	return filepath.Join(w.plan.Folder, "saving-memory"), filepath.Join(w.plan.Folder, "saving-state")
}

func (p part) pack(to *os.File) error {
	from, err := os.Open(p.path)
	if err != nil {
		return err
	}
	defer from.Close()
	info, err := from.Stat()
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(to, 1<<20)
	return cmp.Or(binary.Write(out, binary.BigEndian, info.Size()), bundle.WriteSparse(out, from, info.Size()), out.Flush())
}

func (p part) unpack(dir string) error {
	from, err := os.Open(filepath.Join(dir, p.name))
	if err != nil {
		return err
	}
	defer from.Close()
	var size int64
	in := bufio.NewReaderSize(from, 1<<20)
	if err := binary.Read(in, binary.BigEndian, &size); err != nil || size < 0 {
		return errors.Join(fmt.Errorf("the snapshot's %s is malformed", p.name), err)
	}
	return create(p.path, func(to *os.File) error { return bundle.FillSparse(to, in, size) })
}

// resume starts the machine of the plan's snapshot. Its workload is frozen until its agent is given the wake.
func (w *wall) resume(ctx context.Context, m monitor.Machine, wake *boot.Wake) (conn net.Conn, err error) {
	m.Mode, m.SavedMemory, m.SavedState = monitor.Resume, filepath.Join(w.plan.Folder, "memory"), filepath.Join(w.plan.Folder, "state")
	for _, p := range w.parts(m.SavedMemory, m.SavedState) {
		if err := p.unpack(w.plan.Restore.Dir); err != nil {
			return nil, err
		}
	}
	err = w.patiently(ctx, "was not restored", func(ctx context.Context) (err error) {
		if w.vm, err = w.monitor.Start(ctx, w.Jail, &m); err != nil {
			return err
		}
		conn, err = w.dial(ctx, w.vm)
		return cmp.Or(err, w.limitDisks(ctx))
	})
	if err == nil {
		w.renewal, err = wake, errors.Join(os.Truncate(m.SavedState, 0), w.settle())
	}
	if err != nil && conn != nil {
		_ = conn.Close() // the first error is the one that matters
	}
	return conn, err
}

// Wake implements [tier.Saving].
func (w *wall) Wake() []byte {
	encoded, _ := json.Marshal(fresh(w.renewal)) //nolint:errchkjson // Numbers and bytes always encode.
	w.renewal = nil
	return encoded
}
