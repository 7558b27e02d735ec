//go:build linux

// Package gvisor is the tier whose workload talks to gVisor's kernel, a program in user space,
// and never to the host's.
//
// runsc runs in a jail of package container, which lends it the sandbox's files and holds it
// to the limits. spec.go says what runsc is asked for, and is the file to read first.
package gvisor

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
	"github.com/hotcell-sandbox/hotcell/internal/linux/owners"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/container"
)

// Tier builds sandboxes with runsc.
type Tier struct {
	// Cgroups is the cgroup beneath which they go.
	Cgroups *cgroup.Parent
}

func (t Tier) jails() container.Tier { return container.Tier(t) }

// Name implements [tier.Tier].
func (Tier) Name() contract.Tier { return contract.GVisor }

// Traits implements [tier.Tier].
func (Tier) Traits() tier.Traits {
	return tier.Traits{Network: true, Footprint: footprint, SavesFiles: true, SavesMemory: true, Volumes: true}
}

// Account implements [tier.Tier].
func (t Tier) Account(id string, user contract.User) image.Account {
	return t.jails().Account(id, user)
}

// Owners implements [tier.Tier].
func (t Tier) Owners(uid int) (owners.Scheme, error) { return t.jails().Owners(uid) }

type wall struct {
	*container.Jail
	plan  *tier.Plan
	runsc *runsc
	// control is set while the sandbox is stopped.
	control *control
	memory  watch
	kernel  kernel
	// boot is the CPU time that gVisor and the agent had used when they were ready.
	boot time.Duration
}

// Prepare implements [tier.Tier].
func (t Tier) Prepare(plan *tier.Plan) (tier.Wall, error) {
	runsc, err := findRunsc()
	if err != nil {
		return nil, err
	}
	jail, err := t.jails().Jail(plan, &container.Runtime{
		Path: runsc.path, Argv: argv(plan), Filter: bundle{plan}.hostFilter(), Config: bundle{plan}.config, Limits: hostLimits(plan.Limits),
	})
	if err != nil {
		return nil, err
	}
	w := &wall{Jail: jail, plan: plan, runsc: runsc}
	w.memory.limit, w.memory.kill = int64(plan.Limits.Memory), w.Nudge
	w.describe()
	return w, nil
}

func (w *wall) describe() {
	f := w.Facts()
	f.Trusted = append(f.Trusted, receipt.Component{Name: "runsc", Version: w.runsc.version})
	f.Assumptions = []string{
		"gVisor's kernel is sound, or else the host's is, against what gVisor's own filter lets through",
		"the host cannot tell the processes inside apart: which is killed for memory, and that all have ended before an export, is the agent's word",
	}

	f.FreezesAgent = true

	memory := f.Enforcers[contract.LimitMemory]
	if memory.Missing == nil {
		memory.Name = fmt.Sprintf("a watcher, and %s at %s more", memory.Name, contract.Size(memoryReserve))
	}
	f.Enforcers[contract.LimitMemory] = memory
	// An rlimit counts by user, and root inside can be any.
	const rlimit = "gVisor's rlimit"
	pids := f.Enforcers[contract.LimitPids]
	if pids.Missing == nil {
		pids.Name = rlimit + ", and " + pids.Name + " on gVisor's own threads"
	} else {
		pids.Name = rlimit
	}
	f.Enforcers[contract.LimitPids], f.Enforcers[contract.LimitOpenFiles] = pids, tier.Enforcer{Name: rlimit}
}

// bootPatience is generous, since a cold disk must first yield all of runsc.
const bootPatience = time.Minute

// Build starts gVisor at full speed, and at no cost to the workload's limits.
func (w *wall) Build() (io.ReadWriteCloser, error) {
	channel, err := w.Jail.Build()
	if err != nil {
		return nil, err
	}
	w.Unthrottle()
	if err := w.awaitStart(channel); err != nil {
		undone := errors.Join(channel.Close(), w.Destroy())
		return nil, errors.Join(w.runsc.explain(err, w.LastWords()), undone)
	}
	meter, err := w.meter()
	if err = errors.Join(err, w.Throttle()); err != nil {
		return nil, errors.Join(err, channel.Close())
	}
	w.boot = w.Jail.Now().CPUTime
	// What has been restored is the workload's.
	most := int64(math.MaxInt64)
	if w.plan.Restore != nil {
		most = footprint
	}
	w.memory.start(meter, most)
	return channel, nil
}

// awaitStart takes the byte with which the agent ends its set-up. One that was restored is past
// that, and is made to speak. The next session passes over the rest of what it says.
func (w *wall) awaitStart(channel *os.File) error {
	if restoresMemory(w.plan) {
		if _, err := channel.Write(mux.Probe()); err != nil {
			return err
		}
	}
	if err := channel.SetReadDeadline(time.Now().Add(bootPatience)); err != nil {
		return err
	} else if _, err := channel.Read(make([]byte, 1)); err != nil {
		return err
	}
	return channel.SetReadDeadline(time.Time{})
}

// meter returns what measures the memory of gVisor and all that is in it.
func (w *wall) meter() (_ func() int64, err error) {
	if w.Facts().Enforcers[contract.LimitMemory].Missing == nil {
		return func() int64 { return w.Jail.Now().Memory }, nil
	}
	w.memory.killAll = w.Kill
	w.kernel, err = findKernel(w.Pid())
	return func() int64 { return w.kernel.memory() + w.FilesInMemory() }, err
}

// Now shows the fewest processes that gVisor's threads could stand for, and never none.
func (w *wall) Now() tier.Reading {
	now := w.Jail.Now()
	now.Memory, now.CPUTime = w.memory.look(), max(now.CPUTime-w.boot, 0)
	now.Pids, now.OOMKills = max(now.Pids/threadsEach(), 1), now.OOMKills+w.Sheds()
	return now
}

// Usage leaves the count of processes to the agent.
func (w *wall) Usage() tier.Usage {
	w.memory.look()
	u := w.Jail.Usage()
	u.KilledWhole = w.memory.killedAll.Load() || u.OutOfMemory && w.memory.killAll == nil
	u.Memory, u.OutOfMemory = w.memory.peak.Load(), u.KilledWhole || w.memory.kills.Load() > 0
	u.CPUTime, u.Pids, u.ForkRefused = max(u.CPUTime-w.boot, 0), 0, false
	return u
}

// Sheds implements [tier.Shedding].
func (w *wall) Sheds() int64 { return w.memory.kills.Load() }

// Shed has nothing to add to the wall's own watch.
func (*wall) Shed() {}

// Settle has only the agent's word. The host checks what is exported all the same.
func (w *wall) Settle() error {
	w.memory.settled.Store(true)
	return nil
}

func (w *wall) Destroy() error {
	w.memory.stop()
	w.control.close()
	_ = w.kernel.file.Close() // nil and closed files are fine
	return w.Jail.Destroy()
}
