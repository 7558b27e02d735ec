//go:build linux

// Package local holds what the tiers share whose agent is a child process of
// hotcell on this kernel: its launch, cgroups, meters and end. Each such tier
// adds the steps that make its wall.
package local

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/guest/agent"
	_ "github.com/hotcell-sandbox/hotcell/internal/guest/agent/late" // This program is executed as the agent.
	"github.com/hotcell-sandbox/hotcell/internal/linux/cgroup"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/linux/seccomp"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// A Child is one sandbox's agent, and the cgroups around it.
type Child struct {
	// Agent is how the agent is to confine commands.
	Agent agent.Config
	// CPUs is the number of processors that the workload sees.
	CPUs int

	facts  tier.Facts
	limits contract.Limits
	// session is the plan's.
	session bool
	// asWorkload is the launch's.
	asWorkload bool
	parent     *cgroup.Parent
	group      *cgroup.Group
	inside     Inside

	// console is the host's end of the agent's stderr.
	console   int
	lastWords string

	mu sync.Mutex
	// process is the agent, from its launch until it is reaped.
	process *spawn.Process
	// final holds the meters' last values, once the agent has been reaped.
	final *tier.Usage
	// channel is the host's end, which its user closes.
	channel *os.File
	// Hold sets held, and makes kept a copy of the channel.
	held bool
	kept *os.File
}

// New plans the limits of a sandbox. It makes nothing yet.
func New(plan *tier.Plan, parent *cgroup.Parent, inside Inside) (*Child, error) {
	c := &Child{limits: plan.Limits, session: plan.Session, parent: parent, inside: inside}
	var system unix.Utsname
	_ = unix.Uname(&system) // fails only on a bad address
	c.facts.Trusted = []receipt.Component{{Name: "linux", Version: unix.ByteSliceToString(system.Release[:])}}
	c.facts.Assumptions = []string{"the sandbox shares the host's kernel, so a kernel fault that an allowed system call reaches breaks the wall"}
	return c, c.planLimits(plan.ID, plan.Tenant)
}

// Facts returns the wall's facts, for the tier to add to.
func (c *Child) Facts() *tier.Facts { return &c.facts }

// WorkloadCgroup returns the v2 cgroup that the agent starts commands in, or "".
func (c *Child) WorkloadCgroup() string {
	if dirs := c.group.WorkloadDirs(); c.parent.V2 && len(dirs) > 0 {
		return dirs[0]
	}
	return ""
}

// JoinFiles is that of [cgroup.Group].
func (c *Child) JoinFiles() []string { return c.group.JoinFiles() }

// A Launch is a tier's part in starting the agent.
type Launch struct {
	// Script writes down the wall. It must pause, then call [Child.JoinCgroups]
	// with stdio, and end by executing the agent.
	Script func(stdio []any) *spawn.Script
	// WhilePaused, if set, does the parent's part.
	WhilePaused func(pid int) error
	// UID is the agent's id on the host, if that is not the caller's to share.
	UID int
	// AsWorkload is set if what is executed holds the workload within itself. Its script
	// calls [Child.JoinWorkload].
	AsWorkload bool
}

// JoinCgroups appends the steps that put the agent in its v1 cgroups. It returns
// fds, followed by the descriptors that the agent needs to place commands.
func (c *Child) JoinCgroups(s *spawn.Script, fds []any) []any {
	if c.Agent.Tasks = nil; c.parent.V2 {
		return fds
	}
	// A lone thread that moves itself takes none of the kernel's global locks.
	for _, dir := range c.group.AgentDirs() {
		s.WriteFile("join the cgroup "+dir, dir+"/tasks", "0", 0)
	}
	for _, dir := range c.group.WorkloadDirs() {
		c.Agent.Tasks = append(c.Agent.Tasks, len(fds))
		fds = append(fds, s.Open("open the cgroup "+dir, dir+"/tasks", unix.O_WRONLY, 0))
	}
	return fds
}

// JoinWorkload appends the steps that put the child in the workload's own v1 cgroups.
func (c *Child) JoinWorkload(s *spawn.Script) {
	if !c.parent.V2 {
		for _, file := range c.group.JoinFiles() {
			s.WriteFile("join the cgroup "+file, file, "0", 0)
		}
	}
}

// Start launches the agent, and returns the channel to it once it is executing.
func (c *Child) Start(launch Launch) (*os.File, error) {
	const kind = unix.SOCK_STREAM | unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK
	console, err := unix.Socketpair(unix.AF_UNIX, kind, 0)
	if err != nil {
		return nil, err
	}
	c.console, c.asWorkload = console[0], launch.AsWorkload
	defer unix.Close(console[1])
	pair, err := unix.Socketpair(unix.AF_UNIX, kind, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[1])
	c.channel = os.NewFile(uintptr(pair[0]), "channel")
	if err := c.run(launch.Script([]any{pair[1], pair[1], console[1]}), &launch); err != nil {
		return nil, errors.Join(err, c.channel.Close())
	}
	return c.channel, nil
}

func (c *Child) run(s *spawn.Script, launch *Launch) (err error) {
	// On v1 the cgroups are made while the child works. On v2 it is born in one,
	// since a move there waits for an RCU grace period.
	finishCgroups := c.group.Create
	if c.WorkloadCgroup() != "" {
		if err := c.group.Create(); err != nil {
			return err
		}
		dir, agentUID := c.group.AgentDirs()[0], launch.UID
		if launch.AsWorkload {
			dir, agentUID = c.WorkloadCgroup(), 0
		}
		if s.Cgroup, err = unix.Open(dir, unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
			return err
		}
		defer unix.Close(s.Cgroup)
		finishCgroups = func() error { return c.group.Delegate(agentUID) }
	}
	onLastingThread(func() { c.process, err = s.Start() })
	if err != nil {
		return err
	}
	if err = finishCgroups(); err == nil && launch.WhilePaused != nil {
		err = launch.WhilePaused(c.process.Pid)
	}
	if err == nil {
		c.process.Resume()
	} else {
		c.kill()
	}
	// If the child gave up first, its reason is the real one.
	if failure := c.process.Await(); failure != nil {
		return failure
	}
	return err
}

// onLastingThread calls f on a thread that lives as long as the process. The
// parent-death signal is sent when the parent's thread ends, and Go ends threads.
func onLastingThread(f func()) {
	done := make(chan struct{})
	lastingThread() <- func() { f(); close(done) }
	<-done
}

var lastingThread = sync.OnceValue(func() chan<- func() {
	calls := make(chan func())
	go func() {
		runtime.LockOSThread()
		for call := range calls {
			call()
		}
	}()
	return calls
})

// Pid returns the agent's process id on the host, after a successful Start.
func (c *Child) Pid() int { return c.process.Pid }

func (c *Child) kill() {
	_ = unix.PidfdSendSignal(c.process.PidFD, unix.SIGKILL, nil, 0) // it may be dead already
}

// Destroy kills and reaps the agent, calls finish to end whatever that leaves,
// and removes the cgroups. Start may be called again afterwards.
func (c *Child) Destroy(finish func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var resources *unix.Rusage
	var err error
	if c.process != nil {
		var last tier.Reading
		// Its processes are not reaped one by one, so their time is lost with them.
		if c.asWorkload && !c.group.Has(cgroup.CPUTime) {
			last = c.sample()
		}
		c.letDie()
		c.kill()
		c.group.Unthrottle()
		if resources, err = c.process.Reap(); err != nil {
			return fmt.Errorf("the sandbox's processes have not ended: %w", err)
		}
		c.process, c.final = nil, c.finalUsage(resources)
		c.final.CPUTime = max(c.final.CPUTime, last.CPUTime)
	}
	if c.console != 0 {
		words := make([]byte, 512)
		n, _ := unix.Read(c.console, words)
		c.lastWords, _, _ = strings.Cut(string(words[:max(n, 0)]), "\n")
		_ = unix.Close(c.console)
		c.console = 0
	}
	if err := finish(); err != nil {
		return err
	}
	for _, dir := range c.group.Dirs() {
		err = errors.Join(err, cgroup.Remove(dir))
	}
	return err
}

// Unthrottle is that of [tier.Wall].
func (c *Child) Unthrottle() { c.group.Unthrottle() }

// Kill kills the agent, and so all that is in its pid namespace. Destroy must still follow.
func (c *Child) Kill() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process != nil && !c.held {
		c.kill()
	}
}

// Throttle undoes [Child.Unthrottle].
func (c *Child) Throttle() error { return c.group.Throttle() }

// Nudge writes a byte to the agent's stderr, if there is room for one.
func (c *Child) Nudge() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.console != 0 {
		_ = unix.Sendto(c.console, []byte{0}, unix.MSG_NOSIGNAL, nil)
	}
}

// LastWords is that of [tier.Wall].
func (c *Child) LastWords() string { return c.lastWords }

// NoCoreDumps keeps crashes from the host's core handler, which runs as root.
// The kernel pipes a dump to it under any limit but exactly 1.
func NoCoreDumps(s *spawn.Script) {
	// EPERM: the caller's own hard limit is 0.
	s.SetLimit("turn core dumps off", unix.RLIMIT_CORE, 1).Tolerate(unix.EPERM)
}

// Filters returns the agent's seccomp filter, which the workload inherits: the
// policy, plus the calls that only the agent may make. The agent takes those away
// from each command with a second filter.
func (c *Child) Filters(policy seccomp.Policy, agentOnly ...uint32) []byte {
	return Filters(&c.Agent, c.session, policy, agentOnly...)
}

// Filters is [Child.Filters] for an agent on any kernel.
func Filters(a *agent.Config, session bool, policy seccomp.Policy, agentOnly ...uint32) []byte {
	if a.Cgroup != "" {
		agentOnly = append(agentOnly, unix.SYS_CLONE3) // no other call starts a child in a cgroup
	}
	for _, number := range agentOnly {
		policy[number] = seccomp.Rule{Otherwise: seccomp.Allow}
	}
	if session && a.FileSize > 0 {
		policy.ForbidPreallocation()
	}
	if session {
		// Or a process could leave its command's tree.
		a.Filter = seccomp.WithholdLimit(proctree.CommandLimit, agentOnly...)
	} else if len(agentOnly) > 0 {
		a.Filter = seccomp.Withhold(agentOnly...)
	}
	return policy.Compile()
}
