package wasm

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/budget"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/engine"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/vfs"
)

// patience bounds a wait for the workload to stop or die. It yields within milliseconds,
// unless the host's disk hangs.
const patience = 8 * time.Second

var errRunning = errors.New("a module is still running")

// A wall is one sandbox.
type wall struct {
	tier   *Tier
	plan   *tier.Plan
	facts  tier.Facts
	memory *budget.Memory
	cpu    *budget.CPU
	files  *vfs.FS

	mu      sync.Mutex
	channel io.Closer
	// processes holds those that the host can name, and alive those that have not ended.
	processes map[int]*process
	alive     map[*process]struct{}
	// modules counts the commands that run each, whose code is charged for once.
	modules                      map[*engine.Module]int
	lastPid, mostAlive, oomKills int
	// held and destroyed are for good. Either ends the starting of commands.
	held, destroyed, refusedStart bool
}

func newWall(t *Tier, plan *tier.Plan) *wall {
	limits := &plan.Limits
	w := &wall{
		tier: t, plan: plan, facts: t.describe(plan),
		memory: budget.NewMemory(int64(limits.Memory)).Within(t.Pool), cpu: budget.NewCPU(float64(limits.CPUs)),
		processes: map[int]*process{}, alive: map[*process]struct{}{}, modules: map[*engine.Module]int{},
	}
	w.files = vfs.New(vfs.Quota{Bytes: int64(limits.Disk), Inodes: int64(limits.Inodes)}, w.memory)
	return w
}

func (w *wall) Facts() *tier.Facts { return &w.facts }

func (w *wall) Build() (io.ReadWriteCloser, error) {
	if err := w.mount(); err != nil {
		return nil, err
	}
	host, inside := newChannel()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.channel = inside
	go func() {
		defer inside.Close()
		_ = mux.Serve(inside, w.handle) // it ends when either side closes the channel
	}()
	return host, nil
}

func (w *wall) mount() (err error) {
	if folder := w.plan.Workspace; folder != nil {
		err = w.files.Overlay(contract.Workspace, folder.Dir, folder.Hides)
	} else {
		err = w.files.Scratch(contract.Workspace)
	}
	for _, dir := range scratchFolders(w.plan) {
		err = errors.Join(err, w.files.Scratch(dir))
	}
	if err != nil {
		return fmt.Errorf("cannot make the sandbox's folders: %w", err)
	}
	for _, in := range w.plan.Inputs {
		if err := w.files.Lend(in.Path, in.Source, in.Folder); err != nil {
			return fmt.Errorf("cannot put input %q at %s: %w: choose another destination", in.Source, in.Path, err)
		}
	}
	return nil
}

func (w *wall) Usage() tier.Usage {
	memory := w.memory.Usage()
	u := tier.Usage{Memory: memory.Peak, OutOfMemory: memory.Refusals > 0, Starved: memory.Starved}
	u.CPUTime, u.Throttled = w.cpu.Usage()
	w.mu.Lock()
	defer w.mu.Unlock()
	u.Pids, u.ForkRefused = int64(w.mostAlive), w.refusedStart
	return u
}

func (w *wall) Now() tier.Reading {
	now := tier.Reading{Memory: w.memory.Usage().Used}
	now.CPUTime, _ = w.cpu.Usage()
	w.mu.Lock()
	defer w.mu.Unlock()
	now.Pids, now.OOMKills = int64(len(w.alive)), int64(w.oomKills)
	return now
}

// Shed has nothing to do: the limit is never passed, as the command that would pass it dies.
func (*wall) Shed() {}

// Unthrottle has nothing to do: a command that is killed waits for no turn.
func (*wall) Unthrottle() {}

func (*wall) LastWords() string { return "" }

func (w *wall) Freeze(frozen bool) error {
	if frozen && w.cpu.Freeze(patience) {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.held {
		w.cpu.Thaw()
	}
	if frozen {
		return errRunning
	}
	return nil
}

func (w *wall) Hold() tier.Held {
	w.mu.Lock()
	w.held = true
	w.mu.Unlock()
	still := w.cpu.Freeze(patience)
	w.disconnect()
	return tier.Held{By: "the wasm runtime", Loose: !still, Files: w.files.Written()}
}

func (w *wall) disconnect() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.channel != nil {
		_ = w.channel.Close() // it never fails
	}
}

func (w *wall) Settle() error {
	if len(w.living()) > 0 {
		return errRunning
	}
	return nil
}

func (w *wall) Destroy() error {
	w.mu.Lock()
	w.destroyed = true
	w.mu.Unlock()
	w.disconnect()
	if err := w.killAll(); err != nil {
		go w.giveBack() // or a slow end would cost the pool that memory for good
		return err
	}
	w.giveBack()
	return nil
}

// giveBack frees the sandbox's memory, once no command can use it.
func (w *wall) giveBack() {
	for _, p := range w.living() {
		<-p.exited
	}
	w.files.Close()
	w.memory.Leave()
}

func (w *wall) living() (all []*process) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for p := range w.alive {
		all = append(all, p)
	}
	return all
}

// killAll returns once each command has ended, and has given back its memory.
func (w *wall) killAll() error {
	all := w.living()
	for _, p := range all {
		p.kill(sigKill)
	}
	deadline := time.Now().Add(patience)
	for _, p := range all {
		select {
		case <-p.exited:
		case <-time.After(time.Until(deadline)):
			return errRunning
		}
	}
	return nil
}
