//go:build linux

package spawn

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// cloneBeneath takes two go-betweens, since a pid namespace is made only beneath that of
// the process which makes it, and setns moves only a process's children. The first enters
// the namespaces, and the second is born there. Each gives its child to the caller.
func (p *Process) cloneBeneath() error {
	const what, ours = Creating, unix.CLONE_VM | unix.CLONE_PARENT | unix.CLONE_PIDFD | uintptr(unix.SIGCHLD)
	s, first, second := p.script, p.script.Beneath, new(Script)
	defer runtime.KeepAlive(second)

	child := second.Call(what, unix.SYS_CLONE, ours|s.Flags|unix.CLONE_CHILD_CLEARTID, 0, &p.pidfd, &p.sharing, &p.sharing)
	child.inChild = s.first
	secondFD := new(int32)
	between := first.Call(what, unix.SYS_CLONE, ours|unix.CLONE_FILES|unix.CLONE_VFORK, 0, secondFD)
	between.inChild = second.first

	first.Flags, first.Cgroup = unix.CLONE_FILES, s.Cgroup
	err := first.Run()
	if int(between.result) > 0 {
		err = cmp.Or(err, reapFD(int(*secondFD)))
	}
	if int(child.result) <= 0 {
		return cmp.Or(err, second.failure(), error(&Error{What: what, Errno: unix.ESRCH}))
	}
	if p.PidFD = int(p.pidfd); err == nil {
		p.Pid, err = pidOf(p.PidFD)
	}
	if err != nil {
		_ = unix.PidfdSendSignal(p.PidFD, unix.SIGKILL, nil, 0) // it may be dead already
		return errors.Join(err, reapFD(p.PidFD))
	}
	return nil
}

func reapFD(pidfd int) error {
	defer unix.Close(pidfd)
	for {
		if err := unix.Waitid(unix.P_PIDFD, pidfd, nil, unix.WEXITED, nil); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// pidOf returns a process's id in the caller's own namespace.
func pidOf(pidfd int) (int, error) {
	info, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(pidfd))
	_, line, _ := strings.Cut(string(info), "\nPid:")
	var pid int
	if _, unread := fmt.Sscan(line, &pid); pid <= 0 {
		return 0, fmt.Errorf("cannot find the new process: %w", cmp.Or(err, unread, error(unix.ESRCH)))
	}
	return pid, nil
}
