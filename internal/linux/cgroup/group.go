//go:build linux

package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// What the agent may use on top of the workload's limits.
const (
	MemoryReserve = 64 << 20
	PidsReserve   = 64
	CPUReserve    = 0.25
)

// commandsReserve is for the commands of a lasting workload that is at its limit. On v1
// they join it all the same, and would leave the agent no thread.
const commandsReserve = 300

// Limits bounds a group. For CPUs and IO, zero is no bound.
type Limits struct {
	Memory, Pids int64
	CPUs         float64
	// IO is bytes a second, for each disk and each direction.
	IO int64
	// Lasting is for a workload of many commands. It can be paused, and when memory runs
	// out it loses one process and not all.
	Lasting bool
	// Tenant, if set, shares its part of the processors with its other groups.
	Tenant string
}

// A Group is the cgroups of one sandbox. The outer one holds agent and workload,
// at the limits plus a reserve. The inner one holds the workload, so that a
// workload at its limit leaves the agent able to work.
type Group struct {
	v2     bool
	limits Limits
	// outer holds the outer folder of each controller in use.
	outer map[Controller]string
}

// The children of the outer group. On v1 the agent is in the outer group itself.
const (
	agentLeaf    = "/agent"
	workloadLeaf = "/workload"
)

// Group names the cgroups for a sandbox, in those controllers that limits needs
// and the parent has. It makes nothing yet.
func (p *Parent) Group(name string, limits Limits) *Group {
	g := &Group{v2: p.V2, limits: limits, outer: map[Controller]string{}}
	for c, dir := range p.dirs {
		served := limits.Tenant != ""
		if served && dir == p.dirs[CPU] {
			dir = filepath.Join(dir, tenantPrefix+limits.Tenant)
		}
		if (c != CPU || limits.CPUs > 0 || served) && (c != IO || limits.IO > 0) {
			g.outer[c] = filepath.Join(dir, name)
		}
	}
	return g
}

// Has reports whether the group uses a controller.
func (g *Group) Has(c Controller) bool { return g.outer[c] != "" }

// Dirs returns the outer folders, which [Remove] removes with their children.
func (g *Group) Dirs() []string { return g.dirs("", controllers...) }

// AgentDirs returns the folders that the agent must be in.
func (g *Group) AgentDirs() []string {
	if g.v2 {
		return g.dirs(agentLeaf, controllers...)
	}
	return g.Dirs()
}

// WorkloadDirs returns the folders to which the agent's children must move.
func (g *Group) WorkloadDirs() []string {
	if g.v2 {
		return g.dirs(workloadLeaf, controllers...)
	}
	if g.limits.Lasting {
		return g.dirs(workloadLeaf, Memory, Pids, CPU, Freezer)
	}
	return g.dirs(workloadLeaf, Memory, Pids, CPU)
}

// JoinFiles returns those to which a lone thread from outside writes 0 to become one of the workload.
func (g *Group) JoinFiles() (files []string) {
	if g.v2 {
		return g.dirs(workloadLeaf+"/cgroup.procs", controllers...)
	}
	inner := g.WorkloadDirs()
	for _, dir := range g.Dirs() {
		if slices.Contains(inner, dir+workloadLeaf) {
			dir += workloadLeaf
		}
		files = append(files, dir+"/tasks")
	}
	return files
}

// dirs lists distinct folders, since controllers may share a hierarchy.
func (g *Group) dirs(leaf string, of ...Controller) (dirs []string) {
	for _, c := range of {
		if dir := g.outer[c] + leaf; g.Has(c) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// Create makes the cgroups and writes their limits.
func (g *Group) Create() error {
	for _, dir := range g.Dirs() {
		if err := g.makeOuter(dir); err != nil {
			return err
		}
	}
	dirs := g.WorkloadDirs()
	if g.v2 {
		dirs = append(dirs, g.AgentDirs()...)
	}
	for _, dir := range dirs {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
	}
	return apply(slices.Concat(g.amounts(), g.rates(&g.limits)))
}

// Throttle sets the CPU and disk rates again.
func (g *Group) Throttle() error { return apply(g.rates(&g.limits)) }

// Delegate lets an agent with the given host uid start children in the
// workload's group. On v2 that takes write access there and at the common
// ancestor; on v1 it takes only the descriptors that the agent is given. A uid
// of 0 stands for the caller, who has the access already.
func (g *Group) Delegate(uid int) error {
	if !g.v2 || uid == 0 {
		return nil
	}
	for _, dir := range slices.Concat(g.Dirs(), g.WorkloadDirs()) {
		if err := os.Chown(dir+"/cgroup.procs", uid, -1); err != nil {
			return err
		}
	}
	return nil
}

// Unthrottle lifts the CPU and disk rates and thaws the workload, since each would
// hold up the death of its processes. A failure costs only time.
func (g *Group) Unthrottle() {
	if g.limits.Lasting {
		_ = g.Freeze(false)
	}
	for _, s := range g.rates(nil) {
		_ = write(s.dir, s.file, s.value)
	}
}

// Halt keeps the processes in a group's outer folder from forking, and on v2 kills
// them. On v1 it thaws them, or they could not die. A folder that is gone, or is another controller's, has no such files.
func Halt(dir string) {
	_ = write(dir, "pids.max", "0")
	_ = write(dir, "cgroup.kill", "1")
	_ = write(dir, "freezer.state", "THAWED")
	_ = write(dir+workloadLeaf, "freezer.state", "THAWED")
}

// Remove removes a group's outer folder and its children. The kernel refuses
// while any process is in them, so success shows that all are gone. Processes
// that are still dying get a moment to finish.
func Remove(dir string) error {
	const patience = 2 * time.Second
	for _, path := range []string{dir + workloadLeaf, dir + agentLeaf, dir} {
		err := unix.Rmdir(path)
		for pause := 200 * time.Microsecond; errors.Is(err, unix.EBUSY) && pause < patience; pause *= 2 {
			time.Sleep(pause)
			err = unix.Rmdir(path)
		}
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return &os.PathError{Op: "remove cgroup", Path: path, Err: err}
		}
	}
	leaveTenant(dir)
	return nil
}
