//go:build linux

package boot

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Like the agent, this is entered before the rest of the program is initialized. Keep this
// package's imports few.
func init() {
	if os.Getpid() != 1 || os.Args[0] != InitPath {
		return
	}
	text, err := os.ReadFile(PlanPath)
	if err != nil {
		return // it is some container's first process
	}
	go func() {
		if err := run(text); err != nil {
			fmt.Fprintln(os.Stderr, err)
			_ = unix.IoctlSetInt(2, unix.TCSBRK, 1) // waits for the console to send it
		}
		// No monitor lets a guest boot twice. If this fails, the exit makes the kernel panic.
		_ = unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
		os.Exit(1)
	}()
	select {}
}

type guest struct {
	Plan
	disks disks
	quota quota
	// handover leads to the agent, which waits there for its channel. accept returns the host's next.
	handover *os.File
	accept   func() (int, error)
}

// run returns when the agent has ended.
func run(plan []byte) error {
	g := new(guest)
	if err := json.Unmarshal(plan, &g.Plan); err != nil {
		return fmt.Errorf("cannot read the guest's plan: %w", err)
	}
	for _, step := range []func() error{mountKernels, g.loadModules, g.findDisks, g.limitWorkload, g.buildRoot, g.startAgent, g.awaitWake} {
		if err := step(); err != nil {
			return err
		}
	}
	return g.serveAgent()
}

func mountKernels() error {
	unix.Umask(0)
	return errors.Join(mount("devtmpfs", "/dev", "devtmpfs", 0, ""), mount("proc", "/proc", "proc", 0, ""),
		mount("sysfs", "/sys", "sysfs", inert, ""), mount("cgroup2", cgroups, "cgroup2", inert, ""))
}

func (g *guest) loadModules() error {
	for _, name := range g.Modules {
		fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			err = errors.Join(unix.FinitModule(fd, "", 0), unix.Close(fd))
		}
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("cannot load %s: %w: prepare the kernel with its own modules", name, err)
		}
	}
	return nil
}

// limitWorkload leaves the agent outside the workload's cgroup, with the right to start commands in it.
func (g *guest) limitWorkload() error {
	err := errors.Join(set(cgroups+"/cgroup.subtree_control", "+memory +pids +io"), os.Mkdir(WorkloadCgroup, 0o755),
		set(WorkloadCgroup+"/memory.max", g.Memory), set(WorkloadCgroup+"/pids.max", g.Pids),
		os.Chown(cgroups+"/cgroup.procs", g.AgentID, 0), os.Chown(WorkloadCgroup+"/cgroup.procs", g.AgentID, 0))
	// A program may reserve more than its limit, as it could on a large host. Only what it uses counts.
	if err = errors.Join(err, set("/proc/sys/vm/overcommit_memory", 1)); err == nil && !g.Lasting {
		err = set(WorkloadCgroup+"/memory.oom.group", 1)
	}
	if err != nil {
		return fmt.Errorf("cannot limit the workload: %w: the kernel needs cgroup v2 with its memory, pids and io controllers", err)
	}
	return nil
}

func set(file string, value any) error { return os.WriteFile(file, fmt.Append(nil, value), 0) }
