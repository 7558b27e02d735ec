//go:build linux

// Package container is the tier of namespaces, cgroups and seccomp, on hotcell's
// own launcher. It shares the host's kernel.
//
// launch.go and root.go build the wall, and are the two files to read first.
// places.go, scratch.go and overlay.go make the parts of it that can be written.
// nest.go and fork.go are the way in for a preloaded interpreter.
// jail.go is the same wall around a runtime that has a kernel of its own.
package container

import (
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/agent"
	"github.com/hotcell-sandbox/hotcell/internal/guest/sudo"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/linux/capture"
	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/local"
)

// Tier builds containers.
type Tier struct {
	// Cgroups is the cgroup beneath which they go.
	Cgroups *cgroup.Parent
}

// Name implements [tier.Tier].
func (Tier) Name() contract.Tier { return contract.Container }

// Account implements [tier.Tier].
func (Tier) Account(_ string, user contract.User) image.Account {
	account := image.AccountOf(user)
	account.Stranger = owners.LeasesIDs()
	return account
}

// Owners implements [tier.Tier].
func (Tier) Owners(uid int) (owners.Scheme, error) { return local.ImageOwners(uid) }

type wall struct {
	*local.Child
	plan    *tier.Plan
	ids     *ids
	root    *root
	capture capture.Capture
	// watcher is set if the scratch is a folder of the host.
	watcher *local.Watcher
	// hasFolder is set while the plan's folder may exist.
	hasFolder bool
	// runtime is set for a jail.
	runtime *Runtime
	// filter is the agent's.
	filter []byte
	// nest is set for a parent that has been built.
	nest *nest
	// forked is the stdio of the process that a parent is to fork in, and forkedEnds the agent's ends.
	forked, forkedEnds descriptors
}

// Prepare implements [tier.Tier].
func (t Tier) Prepare(plan *tier.Plan) (tier.Wall, error) {
	w, err := t.prepare(plan, nil)
	if err != nil {
		return nil, err
	}
	return w, nil
}

func (t Tier) prepare(plan *tier.Plan, runtime *Runtime) (_ *wall, err error) {
	w := &wall{plan: plan, runtime: runtime, root: &root{dir: plan.Image.Dir, saves: plan.Session}}
	w.capture = capture.Capture{Connections: plan.Connections, Loopback: plan.Loopback}
	bounded := *plan
	if runtime != nil {
		bounded.Limits = runtime.Limits
	}
	if w.Child, err = local.New(&bounded, t.Cgroups, w); err != nil {
		return nil, err
	}
	if w.Agent.Sudo = plan.Session; plan.Session {
		plan.Image.AddSudo(sudo.Name, agentPath)
	}
	if w.root.entries, err = listEntries(plan, w.CPUs); err != nil {
		return nil, err
	}
	w.Agent.Caps = agent.RootCaps | 1<<unix.CAP_SETPCAP
	if account := &plan.Image.Account; account.UID != 0 {
		w.Agent.UID, w.Agent.GID, w.Agent.Groups = account.UID, account.GID, account.Groups
	}
	if dir := w.WorkloadCgroup(); dir != "" && runtime == nil {
		// The agent starts commands in it, and runtimes read their limits from it.
		w.root.entries = append(w.root.entries, &entry{Entry: image.Entry{Kind: image.BindDir, Path: cgroupPath, From: dir}})
		w.Agent.Cgroup = cgroupPath
		w.Agent.Caps |= 1 << unix.CAP_SYS_ADMIN // for each command's cgroup namespace
	}
	if w.ids, err = chooseIDs(plan.Image); err != nil {
		return nil, err
	}
	if parent, ok := plan.Beneath.(*wall); ok {
		if err := w.planBeneath(parent); err != nil {
			w.ids.lease.Release()
			return nil, err
		}
	}
	w.root.ids = w.ids
	w.planOverlays()
	if err := w.planVolumes(); err != nil {
		w.ids.lease.Release()
		return nil, err
	}
	w.describe(w.planScratch())
	if plan.Parent != nil {
		w.planParent()
	}
	return w, nil
}

func (w *wall) describe(quota tier.Enforcer) {
	f := w.Facts()
	f.Workspace, f.Root, f.Ports = w.root.dir, true, true
	f.Enforcers[contract.LimitDisk], f.Enforcers[contract.LimitInodes] = quota, quota
	if w.watcher != nil || w.plan.Workspace != nil {
		f.Residue = append(f.Residue, tier.Residue{Kind: tier.Folder, Path: w.plan.Folder})
	}
	if f.Areas.Own = w.plan.Own(); w.root.image != nil {
		f.Mounts = append(f.Mounts, receipt.Mount{Path: "/", Source: "scratch over the image", Writable: true})
		f.Areas.List = append(f.Areas.List, wire.Area{Name: wire.RootArea, Path: "/", Overlay: true})
	}
	for _, place := range w.root.places() {
		mount := receipt.Mount{Path: place.path, Source: "scratch", Writable: true}
		overlay := place.path == contract.Workspace && w.plan.Workspace != nil
		if overlay {
			mount.Source += " over " + w.plan.Workspace.Dir
		}
		covered := slices.ContainsFunc(w.root.entries, func(e *entry) bool { return e.isBind() && strings.HasPrefix(place.path+"/", e.Path+"/") })
		f.Mounts = append(f.Mounts, mount)
		f.Areas.List = append(f.Areas.List, wire.Area{Name: place.name(), Path: place.path, Overlay: overlay, Covered: covered})
	}
	for _, v := range w.plan.Volumes {
		f.Mounts = append(f.Mounts, receipt.Mount{Path: v.Path, Source: "the volume " + v.Name, Writable: true})
	}
	for _, e := range w.root.entries {
		if e.isBind() && !e.device && !e.volume {
			f.Mounts = append(f.Mounts, receipt.Mount{Path: e.Path, Source: e.From})
		}
	}
}

func (w *wall) Build() (io.ReadWriteCloser, error) { return w.build() }

func (w *wall) build() (_ *os.File, err error) {
	if w.ids.beneath != nil {
		defer w.forkedEnds.close()
		if w.forkedEnds, err = w.makePipes(); err != nil {
			return nil, err
		}
	}
	launch := local.Launch{Script: w.script, WhilePaused: w.ids.write}
	if w.runtime != nil {
		launch.Script, launch.AsWorkload = w.jailScript, true
	}
	var l *lender
	if lease := w.ids.lease; lease != nil {
		l = newLender(lease.First+w.ids.account.UID, lease.First+w.ids.account.GID)
		defer l.close()
		if err := l.lendAll(w.root); err != nil {
			return nil, explain(err)
		}
		uid, _ := w.ids.agent()
		launch.UID = lease.First + uid
		launch.WhilePaused = func(pid int) error { return errors.Join(w.ids.write(pid), l.mapLayers(w.root, pid)) }
	}
	if w.root.workspace != nil {
		if err := w.lendWorkspace(l); err != nil {
			return nil, err
		}
	}
	channel, err := w.launch(launch)
	// The host lists ids for the caller but will not map them.
	if errors.Is(err, owners.ErrHelper) && w.root.image == nil && w.Child.Destroy(func() error { return nil }) == nil {
		w.ids.scheme = owners.Scheme{}
		channel, err = w.launch(launch)
	}
	if err != nil {
		return nil, w.blameParent(err)
	}
	if w.plan.Parent != nil {
		if err := w.openNest(); err != nil {
			return nil, errors.Join(err, channel.Close())
		}
	}
	// A sandbox may last long, and what was written into it is large.
	w.root.entries = nil
	w.plan.Image.ForgetContent()
	return channel, nil
}

func (w *wall) launch(launch local.Launch) (*os.File, error) {
	if err := w.checkParent(); err != nil {
		return nil, err
	}
	c := w.root.scratch
	if c.folder != "" {
		if err := w.makeFolder(c.folder); err != nil {
			return nil, err
		}
	}
	if w.ids.scheme.Kind == owners.Subordinate {
		defer owners.Turn()()
	}
	channel, err := w.Start(launch)
	if err != nil {
		return nil, err
	}
	if err := w.capture.Err(); err != nil {
		return nil, errors.Join(err, channel.Close())
	}
	if w.watcher != nil {
		w.watcher.Dir, w.watcher.Owners = c.folder, w.ids.scheme
		w.watcher.Idle.Bytes, w.watcher.Idle.Inodes = c.spareBytes, c.spareInodes
	}
	if f := w.Facts(); w.ids.single() {
		f.Assumptions = append(f.Assumptions, "the sandbox has one id, the caller's: root inside is nominal, and all files have one owner")
	}
	return channel, nil
}

func (w *wall) Usage() tier.Usage {
	u := w.Child.Usage()
	if w.watcher != nil {
		w.watcher.Fill(&u, func() ([]proctree.Process, error) { return w.Processes(w.Pid()) })
	}
	return u
}

func (w *wall) Destroy() error {
	w.forked.close()
	w.nest.close()
	// Whoever forks wants another soon, and a sandbox's death leaves a processor idle.
	if c := w.root.scratch; w.ids.beneath != nil && c.disk != nil {
		c.shape.Expect()
	}
	// Process 1 is reaped only after every other process of its namespace.
	return w.Child.Destroy(func() error {
		err := w.removeStorage()
		if err == nil {
			w.ids.lease.Release()
		}
		return err
	})
}

// Processes implements [local.Inside].
func (*wall) Processes(agent int) ([]proctree.Process, error) { return proctree.Tree(agent) }

// FilesInMemory implements [local.Inside].
func (w *wall) FilesInMemory(agent int) int64 {
	var fs unix.Statfs_t
	if !w.root.scratch.inMemory() || unix.Statfs(w.Root(agent)+sharedMemory, &fs) != nil {
		return 0 // they are on disk, or the sandbox has ended
	}
	return int64(fs.Blocks-fs.Bfree) * fs.Bsize
}

// Root implements [local.Inside].
func (w *wall) Root(agent int) string {
	root := "/proc/" + strconv.Itoa(agent) + "/root"
	if w.runtime != nil {
		return root + JailRoot
	}
	return root
}
