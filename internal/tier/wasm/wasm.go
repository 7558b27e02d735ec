// Package wasm is the tier that runs WASI modules inside hotcell's own process, on any
// system. A module makes no system call: it holds only what package wasi hands it.
//
// There is no guest. agent.go answers the guest's protocol in its place, over a channel in
// memory, so nothing above the tier knows the difference.
package wasm

import (
	"errors"
	"fmt"
	"sync"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/budget"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/engine"
)

// Tier builds sandboxes in memory. It costs nothing until it is used, and must then not be changed.
type Tier struct {
	// Cache is the folder of compiled modules, which is made if need be. It holds native
	// code, so nobody else may write it.
	Cache string
	// Programs are those that a command can name without a file.
	Programs map[string]Program
	// Kernels is that of [tier.Traits].
	Kernels func() map[kernels.Language]tier.Kernel
	// Trusted, if set, returns what the programs add to each receipt's trusted components.
	Trusted func() []receipt.Component
	// Pool, if set, bounds the memory of all its sandboxes together.
	Pool *budget.Memory

	once   sync.Once
	engine *engine.Engine
}

// Name implements [tier.Tier].
func (*Tier) Name() contract.Tier { return contract.WASM }

// Traits implements [tier.Tier].
func (t *Tier) Traits() tier.Traits {
	return tier.Traits{Modules: true, InProcess: true, Kernels: t.Kernels}
}

// Account implements [tier.Tier].
func (*Tier) Account(_ string, user contract.User) image.Account { return image.AccountOf(user) }

// Owners implements [tier.Tier].
func (*Tier) Owners(int) (owners.Scheme, error) {
	return owners.Scheme{}, lacks("images", "drop --image")
}

// lacks refuses something that only a tier with a kernel has.
func lacks(what, remedy string) error {
	return fmt.Errorf("the wasm tier has no %s: %s, or use the container or gvisor tier", what, remedy)
}

// Prepare implements [tier.Tier].
func (t *Tier) Prepare(plan *tier.Plan) (tier.Wall, error) {
	switch err := engine.Supported(); {
	case err != nil:
		return nil, &tier.Unavailable{Cause: err, Fix: "run hotcell on amd64 or arm64"}
	case t.Cache == "":
		return nil, errors.New("the wasm tier was given no folder for its cache")
	case plan.Image.Account.UID == 0:
		return nil, lacks("root", "drop --user root")
	case plan.Connections:
		return nil, lacks("sockets", "drop the network rules")
	}
	t.once.Do(func() { t.engine = engine.New(t.Cache, engine.DefaultLimits()) })
	return newWall(t, plan), nil
}

func (t *Tier) describe(plan *tier.Plan) tier.Facts {
	runtime, files := tier.Enforcer{Name: "the wasm runtime"}, tier.Enforcer{Name: "the wasm filesystem"}
	f := tier.Facts{
		Workspace: contract.Workspace,
		Freezer:   runtime,
		Enforcers: map[contract.Limit]tier.Enforcer{
			contract.LimitMemory: runtime, contract.LimitCPUs: runtime, contract.LimitPids: runtime, contract.LimitOpenFiles: runtime,
			contract.LimitDisk: files, contract.LimitInodes: files,
			contract.LimitCPUTime: {Name: "the supervisor, by the wasm runtime's meter"},
			contract.LimitIO:      {Missing: errors.New("the wasm tier has no throttle on the host's disk"), Fix: "use the container or gvisor tier"},
		},
		Mounts:  []receipt.Mount{{Path: contract.Workspace, Source: "scratch", Writable: true}},
		Trusted: []receipt.Component{{Name: "wazero", Version: engine.WazeroVersion()}},
		Assumptions: []string{
			"the module runs in hotcell's own process: only the checks that wazero compiles into it keep it from that memory, and they do not stop speculative execution",
			"nobody but hotcell writes its cache of compiled modules",
		},
	}
	if plan.Workspace != nil {
		f.Mounts[0].Source = plan.Workspace.Dir
	}
	for _, dir := range scratchFolders(plan) {
		f.Mounts = append(f.Mounts, receipt.Mount{Path: dir, Source: "scratch", Writable: true})
	}
	for _, in := range plan.Inputs {
		f.Mounts = append(f.Mounts, receipt.Mount{Path: in.Path, Source: in.Source})
	}
	if t.Trusted != nil {
		f.Trusted = append(f.Trusted, t.Trusted()...)
	}
	return f
}

// scratchFolders returns those beside the workspace.
func scratchFolders(plan *tier.Plan) []string { return []string{"/tmp", plan.Image.Account.Home} }
