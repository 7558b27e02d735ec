//go:build linux

package seccomp

import "golang.org/x/sys/unix"

// Process is the policy of a sandbox that has Landlock but no namespaces, and so
// shares every name with the caller's other programs. It covers what Landlock
// does not. What a filter cannot judge, it refers to a [Listener].
//
// mark is an rlimit that must not change. scoped says whether Landlock keeps
// signals inside.
func Process(mark uint32, scoped bool) Policy {
	p := common()
	refer := Rule{Otherwise: Refer}
	p.files(refer)
	p.neighbours(refer, scoped)

	// No network, and no socket that has an address. A pair of datagram sockets
	// could still send to any.
	p.set(Rule{Otherwise: denied}, []uint32{unix.SYS_SOCKET}, addresses)
	p[unix.SYS_SOCKETPAIR] = Rule{[]Case{
		when(Allow, Arg(0, unix.AF_UNIX), Masked(1, socketTypeMask, unix.SOCK_STREAM)),
		when(Allow, Arg(0, unix.AF_UNIX), Masked(1, socketTypeMask, unix.SOCK_SEQPACKET)),
	}, Fail(unix.EAFNOSUPPORT)}
	p[unix.SYS_SETSOCKOPT] = Rule{Otherwise: Allow}

	p[unix.SYS_SETRLIMIT] = Rule{[]Case{when(denied, Arg(0, mark))}, Allow}
	p[unix.SYS_PRLIMIT64] = Rule{[]Case{when(Allow, Null(2)...), when(denied, Arg(1, mark)), when(Allow, Arg(0, 0))}, denied}
	// Once hotcell has died, a listener of the workload's own could answer in its place.
	const listener = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER
	p[unix.SYS_SECCOMP] = Rule{[]Case{when(denied, Masked(1, listener, listener))}, Allow}
	return p
}

// ReferTCP lets the [Listener] of a [Process] policy stand in for TCP over IPv4, with a socket
// that has no address. TCP's options then succeed and do nothing.
func (p Policy) ReferTCP() {
	stream := func(protocol uint32) Case {
		return when(Refer, Arg(0, unix.AF_INET), Masked(1, socketTypeMask, unix.SOCK_STREAM), Arg(2, protocol))
	}
	p[unix.SYS_SOCKET] = Rule{[]Case{stream(0), stream(unix.IPPROTO_TCP)}, denied}
	p[unix.SYS_CONNECT] = Rule{Otherwise: Refer}
	p[unix.SYS_SETSOCKOPT] = Rule{[]Case{when(Fail(0), Arg(1, unix.IPPROTO_TCP))}, Allow}
}

// files covers what may be done to a file that Landlock will not let be opened.
// inotify, which would report the names in any folder, stays unlisted.
func (p Policy) files(refer Rule) {
	p.set(refer, metadata, legacyMetadata, []uint32{unix.SYS_TRUNCATE})
	// fallocate would fill a disk between two looks of the watcher.
	p.set(Rule{Otherwise: Fail(unix.EOPNOTSUPP)}, xattrs, []uint32{unix.SYS_FALLOCATE})

	open := func(flags uint32) Rule {
		return Rule{[]Case{
			// Landlock checks nothing for the fourth access mode, and before ABI 3 it
			// lets a file that may only be read be emptied.
			when(Fail(unix.EACCES), Masked(flags, unix.O_ACCMODE, unix.O_ACCMODE)),
			when(Fail(unix.EACCES), Masked(flags, unix.O_ACCMODE|unix.O_TRUNC, unix.O_RDONLY|unix.O_TRUNC)),
			when(Refer, Masked(flags, unix.O_ACCMODE, unix.O_RDWR)),
		}, Allow}
	}
	delete(p, unix.SYS_OPENAT2) // its flags are in memory
	// These are referred only so that semaphores get a private /dev/shm.
	p[unix.SYS_OPENAT] = open(2)
	p.set(open(1), legacyOpen)
	p.set(Rule{[]Case{when(Refer, Arg(0, cwd))}, Allow}, []uint32{unix.SYS_LINKAT, unix.SYS_UNLINKAT})
	p.set(refer, legacyNames)

	// Other requests change a file's attributes through a descriptor that only reads.
	const terminal = 'T' << 8
	ioctl := p[unix.SYS_IOCTL]
	p[unix.SYS_IOCTL] = Rule{append(ioctl.Cases, when(Allow, Masked(1, requestType, terminal))), Fail(unix.ENOTTY)}
}

// cwd is AT_FDCWD as the low half of a register.
const cwd = 1<<32 + unix.AT_FDCWD

// neighbours covers what may be done to another process of the same user.
func (p Policy) neighbours(refer Rule, scoped bool) {
	own := func(pid uint32, tests ...Test) Rule {
		return Rule{[]Case{when(Allow, append(tests, Arg(pid, 0))...), when(Refer, tests...)}, denied}
	}
	p.set(own(0), []uint32{unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETATTR, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER})
	const ioprioWhoProcess = 1
	p[unix.SYS_SETPRIORITY] = own(1, Arg(0, unix.PRIO_PROCESS))
	p[unix.SYS_IOPRIO_SET] = own(1, Arg(0, ioprioWhoProcess))

	// These aim SIGIO, or any other signal, at a process.
	p[unix.SYS_FCNTL] = Rule{append(p[unix.SYS_FCNTL].Cases, when(denied, Arg(1, unix.F_SETOWN)), when(denied, Arg(1, unix.F_SETOWN_EX))), Allow}
	if !scoped {
		p.set(refer, []uint32{unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO})
		// A process's own group lies within its session, which is the sandbox's.
		p[unix.SYS_KILL] = own(0)
		delete(p, unix.SYS_PIDFD_SEND_SIGNAL)
	}
}
