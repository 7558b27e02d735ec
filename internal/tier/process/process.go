//go:build linux

// Package process is the tier for hosts that forbid user namespaces: Landlock,
// seccomp, rlimits and a subreaper, around a process with no namespaces at all.
//
// launch.go and rules.go build the wall. mediate*.go answer the calls that
// neither Landlock nor a filter can judge.
package process

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
	"github.com/hotcell-sandbox/hotcell/internal/linux/landlock"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/linux/scratch"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/local"
)

// Tier builds confined processes.
type Tier struct {
	// Cgroups is the cgroup beneath which they go.
	Cgroups *cgroup.Parent
}

// Name implements [tier.Tier].
func (Tier) Name() contract.Tier { return contract.Process }

// Account implements [tier.Tier].
func (Tier) Account(id string, user contract.User) image.Account {
	account := image.AccountOf(user)
	account.Home, account.Stranger = filepath.Join(basePath(id), homeDir), owners.LeasesIDs()
	return account
}

// Owners implements [tier.Tier].
func (Tier) Owners(int) (owners.Scheme, error) {
	return owners.Scheme{}, errors.New("the process tier has no mounts, so it runs only the host image: drop --image, or use the container tier")
}

type wall struct {
	*local.Child
	plan   *tier.Plan
	abi    landlock.ABI
	folder *folder
	// lease gives a sandbox of root's an id of its own. Any other has the caller's.
	lease *owners.Lease
	// gone is closed once no process has the sandbox's seccomp filter.
	gone chan struct{}
	// mediated is the CPU time that hotcell has spent on the sandbox's calls.
	mediated atomic.Int64
}

// Prepare implements [tier.Tier].
func (t Tier) Prepare(plan *tier.Plan) (_ tier.Wall, err error) {
	w := &wall{plan: plan}
	if w.abi, err = landlock.Available(); err != nil {
		return nil, &tier.Unavailable{
			Cause: fmt.Errorf("this host has no Landlock: %w", err),
			Fix:   "use Linux 5.14 or later with landlock in its lsm= boot option, and Docker 23 or later",
		}
	}
	if procHides() {
		return nil, &tier.Unavailable{
			Cause: errors.New("/proc is mounted with hidepid, so the process tier could not find all of a workload to end it"),
			Fix:   "mount it without, or in a systemd unit drop ProtectProc",
		}
	}
	if plan.Image.Account.UID == 0 {
		return nil, errors.New("the process tier has no root inside: drop --user root, or use the container tier")
	}
	if plan.Connections {
		return nil, errors.New("the process tier has no network of its own, so it cannot enforce network rules: drop them, or use the container tier")
	}
	for _, in := range plan.Inputs {
		if !strings.HasPrefix(in.Path, contract.Workspace+"/") {
			return nil, fmt.Errorf("the process tier has no mounts, so it cannot put an input at %s: give a relative DEST, or use the container tier", in.Path)
		}
	}
	if w.Child, err = local.New(plan, t.Cgroups, w); err != nil {
		return nil, err
	}
	if w.lease, err = owners.LeaseIDs(); err != nil {
		return nil, err
	}
	w.folder = &folder{base: basePath(plan.ID), watcher: local.Watcher{Limits: &plan.Limits}, uid: os.Geteuid(), gid: os.Getegid()}
	if w.lease != nil {
		w.folder.uid, w.folder.gid = w.lease.First+image.UserID, w.lease.First+image.UserID
	} else if w.Agent.Processes > 0 {
		const toCome = 4 // threads that hotcell itself has yet to start
		w.Agent.Processes += callersThreads(w.Agent.Processes/64) + toCome
	}
	w.Agent.OneID, w.Agent.Mark, w.Agent.Cgroup = true, proctree.MarkFor(plan.ID), w.WorkloadCgroup()
	w.Agent.FileSize = local.MaxFileSize(&plan.Limits)
	w.describe()
	return w, nil
}

// procHides reports whether /proc lets a process hide, as a non-dumpable one then does
// even from its own user. Marks are of no use there.
func procHides() bool {
	mounts, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter("proc"))
	hidden := true
	for _, m := range mounts {
		if m.Mountpoint == "/proc" { // the last is the one in view
			hidden = strings.Contains(m.VFSOptions, "hidepid=")
		}
	}
	return hidden
}

func (w *wall) describe() {
	f, base := w.Facts(), w.folder.base
	f.Workspace = filepath.Join(base, workspaceDir)
	for _, name := range []string{workspaceDir, homeDir, tempDir} {
		f.Areas.List = append(f.Areas.List, wire.Area{Name: name, Path: filepath.Join(base, name)})
	}
	for _, in := range w.plan.Inputs {
		f.Areas.Own = append(f.Areas.Own, filepath.Join(f.Workspace, strings.TrimPrefix(in.Path, contract.Workspace)))
	}
	f.Env = map[string]string{
		"TMPDIR": filepath.Join(base, tempDir),
		"PATH":   strings.Replace(strings.Join(w.plan.Image.Path, ":"), image.PinDir, filepath.Join(base, pinDir), 1),
		// git gives up on a configuration that it may not read.
		"GIT_CONFIG_SYSTEM": filepath.Join(base, gitConfig),
	}
	watched := tier.Enforcer{Name: "a watcher", Missing: errors.New("the process tier has no filesystem of its own"), Fix: "use the container tier"}
	f.Enforcers[contract.LimitDisk], f.Enforcers[contract.LimitInodes] = watched, watched
	f.Residue = append(append([]tier.Residue{{Kind: tier.Processes, Path: w.plan.ID}}, f.Residue...), tier.Residue{Kind: tier.Folder, Path: base})
	for _, rule := range w.workloadRules() {
		if !strings.HasPrefix(rule.path, "/dev/") {
			f.Mounts = append(f.Mounts, receipt.Mount{Path: rule.path, Source: rule.path, Writable: rule.access&landlock.WriteFile != 0})
		}
	}
	f.Trusted = append(f.Trusted, receipt.Component{Name: "landlock", Version: fmt.Sprint("ABI ", w.abi)})
	f.Assumptions = append(f.Assumptions,
		"the sandbox has no namespaces: it can learn that a host path or process exists, and a path's size, owner and times",
		"if hotcell is killed, it is the agent and not the kernel that ends the workload")
}

func (w *wall) Build() (io.ReadWriteCloser, error) {
	if closed := w.closedTo(filepath.Dir(w.folder.base)); closed != "" {
		return nil, fmt.Errorf("others may not enter %s, and the process tier does not run as root: set TMPDIR to a folder such as /tmp", closed)
	}
	if err := w.folder.make(w.plan); err != nil {
		return nil, w.advise(err)
	}
	w.Facts().Copy = w.folder.workspace
	channel, err := w.launch()
	if err != nil {
		return nil, w.advise(err)
	}
	return channel, nil
}

func (w *wall) advise(err error) error {
	switch {
	case w.lease != nil && errors.Is(err, unix.EPERM):
		return fmt.Errorf("%w: as root, the process tier needs CAP_SETUID, CAP_SETGID, CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER and CAP_KILL: grant them, or run hotcell as another user", err)
	case errors.Is(err, unix.EBUSY):
		return &tier.Unavailable{Cause: err, Fix: "another program already answers hotcell's system calls: run hotcell outside it"}
	default:
		return err
	}
}

func (w *wall) Usage() tier.Usage {
	u := w.Child.Usage()
	u.CPUTime += time.Duration(w.mediated.Load())
	w.folder.watcher.Fill(&u, w.Agent.Mark.Processes)
	return u
}

// Settle also undoes the workload's chmods, which this agent cannot override.
func (w *wall) Settle() error {
	err := w.Child.Settle()
	if err == nil {
		scratch.Unlock(w.Facts().Workspace, scratch.MaxDepth)
	}
	return err
}

func (w *wall) Destroy() error {
	err := w.Child.Destroy(w.endProcesses)
	if err == nil {
		err = w.folder.remove()
	}
	if err == nil {
		w.lease.Release()
	}
	return err
}

// Processes implements [local.Inside].
func (w *wall) Processes(int) ([]proctree.Process, error) { return w.Agent.Mark.Processes() }

// FilesInMemory implements [local.Inside]. The scratch has a limit of its own.
func (*wall) FilesInMemory(int) int64 { return 0 }

// Root implements [local.Inside].
func (*wall) Root(int) string { return "/" }
