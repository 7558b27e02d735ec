//go:build linux

package seccomp

import "golang.org/x/sys/unix"

var denied = Fail(unix.EPERM)

// common is what every policy starts from.
//
// Left out on purpose: the mount calls, setns, chroot, io_uring (its operations
// skip seccomp), the keyrings (not namespaced), bpf, perf_event_open,
// userfaultfd, fanotify, file handles, vmsplice, Linux AIO (its pool is the
// whole host's), NUMA policy, clocks, modules, and clone3, whose flags a filter
// cannot see. C libraries answer its ENOSYS by using clone.
func common() Policy {
	p := make(Policy, 320)
	p.set(Rule{Otherwise: Allow}, files, memory, processes, signals, scheduling, waiting, sockets, legacy)

	// No new namespaces: a user namespace would hand out capabilities again, and
	// with them the kernel's largest attack surface.
	const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	p[unix.SYS_CLONE] = Rule{[]Case{when(Allow, Masked(0, namespaces, 0))}, denied}
	p[unix.SYS_UNSHARE] = Rule{[]Case{when(Allow, Masked(0, namespaces|unix.CLONE_NEWTIME, 0))}, denied}

	p[unix.SYS_IOCTL] = Rule{[]Case{
		when(denied, Arg(1, unix.TIOCSTI)),   // types into a terminal
		when(denied, Arg(1, unix.TIOCLINUX)), // pastes into a console
		when(denied, Arg(1, unix.TIOCSETD)),  // loads a line discipline
	}, Allow}

	// A lease on an input would stall whoever else opens it.
	p[unix.SYS_FCNTL] = Rule{[]Case{when(denied, Arg(1, unix.F_SETLEASE))}, Allow}

	// A workload that shares the agent's id could otherwise starve it.
	p[unix.SYS_PRLIMIT64] = Rule{[]Case{when(Allow, Arg(0, 0)), when(Allow, Null(2)...)}, denied}

	// Debuggers work: since Linux 4.8 a tracer cannot lead its tracee past the filter.
	// But two processes that stop each other's exit could never be killed.
	stopsExit := Masked(3, unix.PTRACE_O_TRACEEXIT, unix.PTRACE_O_TRACEEXIT)
	p[unix.SYS_PTRACE] = Rule{[]Case{when(denied, Arg(0, unix.PTRACE_SEIZE), stopsExit), when(denied, Arg(0, unix.PTRACE_SETOPTIONS), stopsExit)}, Allow}

	// Debuggers and sanitizers turn address randomization off.
	const query, noRandomize = 0xffffffff, 0x0040000
	p[unix.SYS_PERSONALITY] = Rule{[]Case{when(Allow, Arg(0, query)), when(Allow, Masked(0, ^uint32(noRandomize), 0))}, denied}
	return p
}

// Container is the policy of a sandbox that has namespaces of its own.
func Container() Policy {
	p := common()
	p.set(Rule{Otherwise: Allow}, metadata, legacyMetadata, xattrs, inotify, legacyInotify, addresses, ipc)

	// Any other family or protocol may load a module, or, like vsock, ignore the
	// network namespace.
	socket := Rule{[]Case{
		when(Allow, Arg(0, unix.AF_UNIX)),
		when(Allow, Arg(0, unix.AF_NETLINK), Arg(2, unix.NETLINK_ROUTE)), // getifaddrs
	}, Fail(unix.EAFNOSUPPORT)}
	for _, family := range []uint32{unix.AF_INET, unix.AF_INET6} {
		for _, kind := range [][2]uint32{{unix.SOCK_STREAM, unix.IPPROTO_TCP}, {unix.SOCK_DGRAM, unix.IPPROTO_UDP}} {
			is := Masked(1, socketTypeMask, kind[0])
			socket.Cases = append(socket.Cases, when(Allow, Arg(0, family), is, Arg(2, 0)), when(Allow, Arg(0, family), is, Arg(2, kind[1])))
		}
	}
	p[unix.SYS_SOCKET] = socket
	p[unix.SYS_SOCKETPAIR] = Rule{[]Case{when(Allow, Arg(0, unix.AF_UNIX))}, Fail(unix.EAFNOSUPPORT)}
	// Upper-layer protocols, such as kernel TLS, are modules too.
	p[unix.SYS_SETSOCKOPT] = Rule{[]Case{when(Fail(unix.ENOENT), Arg(1, unix.SOL_TCP), Arg(2, unix.TCP_ULP))}, Allow}
	return p
}

// Parent is the policy of a sandbox whose command forks itself into others. What it forks
// is under this and under [Container] too.
func Parent() Policy {
	p := Container()
	p[unix.SYS_SETNS] = Rule{Otherwise: Allow}
	p[unix.SYS_UNSHARE] = Rule{append(p[unix.SYS_UNSHARE].Cases, when(Allow, Arg(0, unix.CLONE_NEWCGROUP))), denied}
	// It enters only the namespaces that it is handed. These would find it the rest, and
	// among them one that is still being built, with the host's files in view.
	const typeAndNumber, nextMounts, previousMounts = 0xffff, 0xb70b, 0xb70c
	p[unix.SYS_IOCTL] = Rule{append(p[unix.SYS_IOCTL].Cases,
		when(denied, Masked(1, typeAndNumber, nextMounts)), when(denied, Masked(1, typeAndNumber, previousMounts))), Allow}
	return p
}

// ForbidPreallocation is for a scratch that is watched, and could be filled between two looks.
func (p Policy) ForbidPreallocation() {
	p[unix.SYS_FALLOCATE] = Rule{Otherwise: Fail(unix.EOPNOTSUPP)}
	// Every filesystem takes XFS's requests to reserve or zero a range, as that same call.
	ioctl := p[unix.SYS_IOCTL]
	p[unix.SYS_IOCTL] = Rule{append(ioctl.Cases, when(Fail(unix.ENOTTY), Masked(1, requestType, 'X'<<8))), ioctl.Otherwise}
}

func (p Policy) set(rule Rule, groups ...[]uint32) {
	for _, group := range groups {
		for _, number := range group {
			p[number] = rule
		}
	}
}

// socketTypeMask leaves out SOCK_CLOEXEC and SOCK_NONBLOCK.
const socketTypeMask = 0xf

// requestType is the byte of an ioctl's request that names its subsystem.
const requestType = 0xff00

func when(then Verdict, tests ...Test) Case { return Case{tests, then} }

// HideListeners is a filter under which the kernel seems too old to refer a call to a [Listener].
func HideListeners() []byte {
	const flag = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	return Policy{unix.SYS_SECCOMP: {[]Case{when(Fail(unix.EINVAL), Masked(1, flag, flag))}, Allow}}.compile(Allow)
}

// FlattenOwners is a filter under which a change of owner succeeds and does nothing.
// Where a sandbox has one id, it lets package managers and archivers finish.
func FlattenOwners() []byte {
	p := Policy{}
	p.set(Rule{Otherwise: Fail(0)}, []uint32{unix.SYS_FCHOWN, unix.SYS_FCHOWNAT}, legacyOwners)
	return p.compile(Allow)
}
