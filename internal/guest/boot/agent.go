//go:build linux

package boot

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/agent"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
)

// startAgent confines the agent much as a container would, so that the contract means the same
// here, and a workload has the guest's kernel to break before it can try the monitor. The mounts
// stay shared with this process, which has more to make at the wake.
func (g *guest) startAgent() error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(pair[1])
	g.handover = os.NewFile(uintptr(pair[0]), "handover")

	if err := cmp.Or(raiseLoopback(), g.Agent.OpenSockets(g.Sockets)); err != nil {
		return fmt.Errorf("cannot %w: network rules need a kernel with IPv6, and nftables with NAT", err)
	}
	inherited := []any{pair[1], pair[1], 2}
	inherit := func(fd *int) { *fd, inherited = len(inherited), append(inherited, *fd) }
	inherit(&g.Agent.Resolver)
	if g.Lasting {
		if g.Agent.ImageChanges, err = openChanges(imageUpper); err != nil {
			return err
		}
		inherit(&g.Agent.ImageChanges)
	}
	for i := range g.Agent.Captured {
		inherit(&g.Agent.Captured[i])
	}

	s := &spawn.Script{Flags: unix.CLONE_NEWPID}
	s.Call("start a session", unix.SYS_SETSID)
	s.Call("set the host name", unix.SYS_SETHOSTNAME, "hotcell", len("hotcell"))
	s.Call("enter the root", unix.SYS_CHROOT, root)
	s.Call("enter the root", unix.SYS_CHDIR, "/")
	s.Call("mount /proc", unix.SYS_MOUNT, "proc", "/proc", "proc", inert|unix.MS_NOEXEC)
	// Root inside is the kernel's own id 0, whose files these are.
	for _, name := range []string{"/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs"} {
		s.Call("cover "+name, unix.SYS_MOUNT, name, name, 0, unix.MS_BIND).Tolerate(unix.ENOENT)
		s.Call("cover "+name, unix.SYS_MOUNT, 0, name, 0, unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY).Tolerate(unix.ENOENT)
	}
	s.Call("set the umask", unix.SYS_UMASK, 0o022)
	s.Inherit(inherited...)
	s.SetLimit("turn core dumps off", unix.RLIMIT_CORE, 0)
	s.SetLimit("allow for the workload's descriptors", unix.RLIMIT_NOFILE, MostFiles)
	s.SetLimit("leave processes to the cgroup", unix.RLIMIT_NPROC, unix.RLIM_INFINITY)

	const noSetuidFixup = 1 << 2
	s.Prctl("keep capabilities", unix.PR_SET_SECUREBITS, noSetuidFixup)
	s.SetID(g.AgentID, g.AgentID)
	s.Prctl("keep capabilities", unix.PR_SET_SECUREBITS, 0)
	s.PassCaps(g.Agent.Caps)
	s.Prctl("set no_new_privs", unix.PR_SET_NO_NEW_PRIVS, 1)
	s.Seccomp(g.Filter, 0)
	s.Exec(AgentPath, []string{agent.Name}, g.Agent.Environ())

	child, err := s.Start()
	if err != nil {
		return err
	}
	if err := cmp.Or(child.Await(), forbidModules()); err != nil {
		return err
	}
	// Its start is slow, and belongs in the snapshot.
	if n, _ := g.handover.Read(make([]byte, 1)); n != 1 {
		return errors.New("the agent did not start")
	}
	return nil
}

func raiseLoopback() error {
	request, _ := unix.NewIfreq("lo") // fails only on a long name
	request.SetUint16(unix.IFF_UP)
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err = errors.Join(err, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request), unix.Close(socket)); err != nil {
		return fmt.Errorf("raise the loopback interface: %w", err)
	}
	return nil
}

func forbidModules() error {
	if err := set("/proc/sys/kernel/modules_disabled", 1); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil // the kernel has no modules
}
