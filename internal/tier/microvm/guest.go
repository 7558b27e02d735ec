//go:build linux

package microvm

import (
	"bytes"
	"debug/elf"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cavaliergopher/cpio"
	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/agent"
	"github.com/hotcell-sandbox/hotcell/internal/guest/boot"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/linux/capture"
	"github.com/hotcell-sandbox/hotcell/internal/linux/seccomp"
	"github.com/hotcell-sandbox/hotcell/internal/tier/local"
	"github.com/hotcell-sandbox/hotcell/internal/tier/microvm/kernel"
)

// guestPlan returns all of the sandbox that a snapshot may hold, and the files that none may.
func (w *wall) guestPlan() (g *boot.Plan, unique []boot.Entry) {
	p, account := w.plan, &w.plan.Image.Account
	g = &boot.Plan{
		Vsock: w.monitor.Traits().Vsock, Owner: [2]int{account.UID, account.GID},
		Memory: int64(p.Limits.Memory), Pids: int64(p.Limits.Pids), Disk: int64(p.Limits.Disk), Inodes: int64(p.Limits.Inodes), Lasting: p.Session,
		Agent: agent.Config{Machine: true, Sudo: p.Session, Caps: agent.RootCaps | 1<<unix.CAP_SETPCAP, OpenFiles: uint64(p.Limits.OpenFiles)},
	}
	if g.AgentID = image.AgentID; account.UID == image.AgentID {
		g.AgentID--
	}
	if account.UID != 0 {
		g.Agent.UID, g.Agent.GID, g.Agent.Groups = account.UID, account.GID, account.Groups
	}
	for _, socket := range (&capture.Capture{Connections: p.Connections, Loopback: p.Loopback}).Guest() {
		g.Sockets = append(g.Sockets, agent.Socket(socket))
	}
	g.Agent.Cgroup, g.Agent.Scratch = boot.WorkloadCgroup, boot.SharedMemory
	g.Filter = local.Filters(&g.Agent, p.Session, seccomp.Container())
	for _, file := range w.modules() {
		g.Modules = append(g.Modules, "/"+filepath.Base(file))
	}

	modes := map[image.Kind]fs.FileMode{
		image.Dir: fs.ModeDir | 0o755, image.OwnDir: fs.ModeDir | 0o755, image.TempDir: fs.ModeDir | fs.ModeSticky | 0o777, image.File: 0o644, image.Link: fs.ModeSymlink,
	}
	for _, e := range p.Image.Entries {
		entry := boot.Entry{Path: []byte(e.Path), Mode: modes[e.Kind], Owned: e.Kind == image.OwnDir, Content: []byte(e.From)}
		if e.Unique {
			unique = append(unique, entry)
		} else {
			g.Entries = append(g.Entries, entry)
		}
	}
	return g, unique
}

func (w *wall) modules() []string {
	channel := kernel.Serial
	if w.monitor.Traits().Vsock {
		channel = kernel.Vsock
	}
	// The channel's first, since its driver takes a while to find the port.
	names := slices.Concat(channel, kernel.Always)
	if w.plan.Connections {
		names = append(names, kernel.Capture...)
	}
	return w.kernel.ModuleFiles(names...)
}

// self is the program that is running, even if its file has been replaced.
const self = "/proc/self/exe"

// writeInitramfs writes one with hotcell itself as the first process.
func (w *wall) writeInitramfs(name string, plan *boot.Plan) error {
	text, err := json.Marshal(plan)
	if err != nil {
		return err
	}
	return create(name, func(file *os.File) error {
		archive := cpio.NewWriter(file)
		add := func(name string, size int64, content io.Reader) error {
			if err := archive.WriteHeader(&cpio.Header{Name: strings.TrimPrefix(name, "/"), Mode: cpio.TypeReg | 0o555, Size: size}); err != nil {
				return err
			}
			_, err := io.CopyBuffer(archive, io.LimitReader(content, size), make([]byte, min(size+1, 1<<20)))
			return err
		}
		for i, module := range w.modules() {
			content, err := os.ReadFile(module)
			if err = errors.Join(err, add(plan.Modules[i], int64(len(content)), bytes.NewReader(content))); err != nil {
				return err
			}
		}
		program, err := os.Open(self)
		if err != nil {
			return err
		}
		defer program.Close()
		size, err := loadedSize(program)
		return errors.Join(err, add(boot.InitPath, size, program), add(boot.PlanPath, int64(len(text)), bytes.NewReader(text)), archive.Close())
	})
}

// loadedSize leaves out the end of a program, which only a debugger reads.
func loadedSize(program *os.File) (size int64, err error) {
	headers, err := elf.NewFile(program)
	if err != nil {
		return 0, err
	}
	for _, segment := range headers.Progs {
		size = max(size, int64(segment.Off+segment.Filesz))
	}
	return size, nil
}
