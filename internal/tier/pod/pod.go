//go:build linux

// Package pod is the tier that gives each sandbox a Pod of a Kubernetes cluster.
//
// The wall is the manifest in spec.go. admitted.go checks that the cluster has not changed it, and
// network.go that the pod is cut off. Package inside is what runs first within it.
package pod

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/fnv"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/pod/inside"
	"github.com/hotcell-sandbox/hotcell/internal/tier/pod/kube"
)

// Tier builds pods.
type Tier struct {
	settings func() (*settings, error)
	// tended is set while [Tier.Tend] runs.
	tended atomic.Bool
}

// New returns the tier. It reads its settings when it is first used.
func New() *Tier { return &Tier{settings: sync.OnceValues(readSettings)} }

// Name implements [tier.Tier].
func (*Tier) Name() contract.Tier { return contract.Pod }

// Traits implements [tier.Tier].
func (*Tier) Traits() tier.Traits {
	return tier.Traits{
		Remote: true, Network: true, ImageOnly: true, SavesFiles: true, TrialImage: cmp.Or(setting("AGENT_IMAGE"), "hotcell"),
		Untested: "not yet run with Kata or gVisor, nor with a network plugin that reads NetworkPolicy: the tests use containerd with runc, and fixed routes",
	}
}

// Account implements [tier.Tier]. A node's kernel counts processes by user across all its pods, so
// each sandbox draws an id from a range that distributions leave unused.
func (*Tier) Account(id string, user contract.User) image.Account {
	const first, count = 0x7000_0000, 0x0f00_0000
	account, sum := image.AccountOf(user), fnv.New32a()
	if _, _ = sum.Write([]byte(id)); account.UID != 0 {
		account.UID = first + int(sum.Sum32()%count)
		account.GID = account.UID
	}
	return account
}

// Owners implements [tier.Tier].
func (*Tier) Owners(int) (owners.Scheme, error) {
	return owners.Scheme{}, errors.New("a pod's image is pulled by its node, and never unpacked here: use the container tier")
}

type wall struct {
	*settings
	plan  *tier.Plan
	name  string
	facts tier.Facts
	// agentDir has the volume of [inside.OwnDir] again. By a link in the image, an input or a
	// VOLUME could cover the agent at any path that its caller could know.
	agentDir string
	// lent lists the read-only files, in the order of their numbers.
	lent []loan
	// ports are those on which the agent listens for the gateway.
	ports []uint16
	// sweeps is set if no server collects this process's orphans.
	sweeps   bool
	sweeping sync.WaitGroup

	// ending guards the rest, once the wall is built.
	ending sync.Mutex
	// exists is set while there may be a pod.
	exists bool
	stream *kube.Stream
	fate   string

	meters
}

// Prepare implements [tier.Tier].
func (t *Tier) Prepare(plan *tier.Plan) (_ tier.Wall, err error) {
	w := &wall{plan: plan, name: "hotcell-" + strings.ToLower(plan.ID), agentDir: "/.hotcell-" + rand.Text(), sweeps: !t.tended.Load()}
	if plan.Image.Account.UID == 0 {
		return nil, errors.New("a pod runs under the restricted profile, which has no root: drop --user root, or use another tier")
	} else if w.settings, err = t.settings(); err != nil {
		return nil, err
	} else if w.ports, err = gatewayPorts(plan); err != nil {
		return nil, err
	} else if err := w.planLoans(); err != nil {
		return nil, err
	}
	w.describe()
	return w, nil
}

func (w *wall) Facts() *tier.Facts { return &w.facts }

// writable lists the folders that are parts of the scratch.
func (w *wall) writable() []string {
	return []string{contract.Workspace, w.plan.Image.Account.Home, "/tmp", "/dev/shm"}
}

// inMemory reports whether the scratch is a tmpfs. The copy of a workspace would take up its room.
func (w *wall) inMemory() bool {
	return w.plan.Workspace == nil && w.plan.Limits.Disk <= w.plan.Limits.Memory/2
}

const sharedKernel = "HOTCELL_POD_RUNTIME_CLASS is not set, so the pod shares its node's kernel, unless the node's default runtime has its own"

func (w *wall) describe() {
	f, p := &w.facts, w.plan
	f.Workspace, f.Ports, f.Enforcers = contract.Workspace, true, w.enforcers()
	f.Freezer = tier.Enforcer{Name: "signals", Missing: errors.New("a pod cannot be frozen"), Fix: "use another tier"}
	f.Env = gatewayEnv(p)
	f.Assumptions = []string{
		sharedKernel,
		"the cluster's control plane, the node and its runtime are sound, and do as the pod's manifest says",
		"it was the NetworkPolicy that kept the new pod from the API server, and that holds for good and for every address, though most plugins let a pod reach its own node",
		"the host cannot see into the pod: its meters, its pause, and that all processes have ended before an export, are the agent's word",
	}
	if w.runtimeClass == "" {
		f.Notice = sharedKernel
	} else {
		f.Assumptions[0] = fmt.Sprintf("the RuntimeClass %s is the wall that its name suggests: hotcell does not look behind it", w.runtimeClass)
	}
	if p.Dedicated {
		f.Assumptions = append(f.Assumptions, "the scheduler keeps other sandboxes off the node: it may run pods that are not sandboxes, and is not wiped before or after")
	}

	f.Mounts = []receipt.Mount{{Path: "/", Source: "the image"}}
	for _, dir := range w.writable() {
		mount := receipt.Mount{Path: dir, Source: "scratch", Writable: true}
		if dir == contract.Workspace && p.Workspace != nil {
			mount.Source = "scratch with a copy of " + p.Workspace.Dir
		}
		f.Mounts, f.Areas.List = append(f.Mounts, mount), append(f.Areas.List, wire.Area{Name: path.Base(dir), Path: dir})
	}
	f.Mounts = append(f.Mounts, receipt.Mount{Path: inside.ScratchDir, Source: "the whole of the scratch", Writable: true})
	for _, in := range p.Inputs {
		f.Mounts, f.Areas.Own = append(f.Mounts, receipt.Mount{Path: in.Path, Source: "a copy of " + in.Source}), append(f.Areas.Own, in.Path)
	}
}

func (w *wall) enforcers() map[contract.Limit]tier.Enforcer {
	unseen := errors.New("Kubernetes has no such limit for a pod") //nolint:staticcheck // It is a name.
	const fix = "use another tier"
	watched := tier.Enforcer{Name: "the agent's meter", Missing: unseen, Fix: fix}
	all := map[contract.Limit]tier.Enforcer{
		contract.LimitMemory:    {Name: fmt.Sprintf("the pod's memory limit, with %s more for the agent", agentReserve)},
		contract.LimitCPUs:      {Name: "the pod's CPU limit"},
		contract.LimitDisk:      {Name: "the size of the pod's tmpfs"},
		contract.LimitOpenFiles: {Name: "an rlimit"},
		contract.LimitPids:      {Name: "an rlimit", Missing: unseen, Fix: fix},
		contract.LimitCPUTime:   watched,
		contract.LimitInodes:    watched,
		contract.LimitIO:        {Missing: unseen, Fix: fix},
	}
	if !w.inMemory() {
		all[contract.LimitDisk] = tier.Enforcer{
			Name: "the agent's meter and eviction", Missing: errors.New("the scratch is on the node's disk"), Fix: "keep disk to half of memory, with no workspace",
		}
	}
	return all
}
