//go:build linux

package seccomp

import (
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// marker is an error that no call gives by itself.
const marker = unix.Errno(3000)

// An attempt is a call, and how the policy must answer it: with an errno, or with
// 0 for letting it through.
type attempt struct {
	name string
	want unix.Errno
	call []uintptr
}

// check asks the kernel about each attempt. No call is ever made: wherever the
// policy allows one, a filter beneath it answers with the marker.
func check(t *testing.T, policy Policy, attempts []attempt) {
	t.Helper()
	for _, a := range attempts {
		want := a.want
		if want == 0 {
			want = marker
		}
		if got := ask(t, policy, a.call); got != want {
			t.Errorf("%s: got errno %d (%v), want %d (%v)", a.name, got, got, want, want)
		}
	}
}

func ask(t *testing.T, policy Policy, call []uintptr) unix.Errno {
	t.Helper()
	// The sixth argument tells the attempt from the Go runtime's own calls.
	const tag = 0x686f7463
	beneath := Policy{}
	for number := range uint32(1024) {
		beneath[number] = Rule{Otherwise: Allow}
	}
	beneath[uint32(call[0])] = Rule{[]Case{when(Fail(marker), Arg(5, tag))}, Allow}
	var args [7]uintptr
	copy(args[:], call)

	answer := make(chan unix.Errno)
	go func() {
		runtime.LockOSThread() // never unlocked, so the filters end with the thread
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			t.Error(err)
		}
		// Of two errors, the kernel returns that of the later filter.
		for _, filter := range [][]byte{beneath.Compile(), policy.Compile()} {
			program := unix.SockFprog{Len: uint16(length(filter)), Filter: (*unix.SockFilter)(unsafe.Pointer(&filter[0]))}
			if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
				answer <- errno
				return
			}
		}
		_, _, errno := unix.RawSyscall6(args[0], args[1], args[2], args[3], args[4], args[5], tag)
		answer <- errno
	}()
	return <-answer
}

func try(name string, want unix.Errno, call ...uintptr) attempt { return attempt{name, want, call} }

// high sets bits that the kernel ignores in an int.
const high = 1 << 32

// dangerous lists calls that no policy allows.
func dangerous() (all []attempt) {
	for name, number := range map[string]uintptr{
		"mount": unix.SYS_MOUNT, "umount2": unix.SYS_UMOUNT2, "pivot_root": unix.SYS_PIVOT_ROOT, "chroot": unix.SYS_CHROOT,
		"open_tree": unix.SYS_OPEN_TREE, "open_tree_attr": unix.SYS_OPEN_TREE_ATTR, "move_mount": unix.SYS_MOVE_MOUNT,
		"fsopen": unix.SYS_FSOPEN, "fsconfig": unix.SYS_FSCONFIG, "fsmount": unix.SYS_FSMOUNT, "fspick": unix.SYS_FSPICK,
		"mount_setattr": unix.SYS_MOUNT_SETATTR, "setns": unix.SYS_SETNS, "clone3": unix.SYS_CLONE3,
		"io_uring_setup": unix.SYS_IO_URING_SETUP, "io_uring_enter": unix.SYS_IO_URING_ENTER, "io_uring_register": unix.SYS_IO_URING_REGISTER,
		"keyctl": unix.SYS_KEYCTL, "add_key": unix.SYS_ADD_KEY, "request_key": unix.SYS_REQUEST_KEY,
		"bpf": unix.SYS_BPF, "perf_event_open": unix.SYS_PERF_EVENT_OPEN, "userfaultfd": unix.SYS_USERFAULTFD,
		"fanotify_init": unix.SYS_FANOTIFY_INIT, "open_by_handle_at": unix.SYS_OPEN_BY_HANDLE_AT, "pidfd_getfd": unix.SYS_PIDFD_GETFD,
		"vmsplice": unix.SYS_VMSPLICE, "io_setup": unix.SYS_IO_SETUP, "mbind": unix.SYS_MBIND, "syslog": unix.SYS_SYSLOG,
		"init_module": unix.SYS_INIT_MODULE, "finit_module": unix.SYS_FINIT_MODULE, "kexec_load": unix.SYS_KEXEC_LOAD,
		"reboot": unix.SYS_REBOOT, "swapon": unix.SYS_SWAPON, "acct": unix.SYS_ACCT, "quotactl": unix.SYS_QUOTACTL,
		"clock_settime": unix.SYS_CLOCK_SETTIME, "sethostname": unix.SYS_SETHOSTNAME, "a call of the future": 1000,
	} {
		all = append(all, try(name, unix.ENOSYS, number))
	}
	for name, flag := range map[string]uintptr{
		"user": unix.CLONE_NEWUSER, "mount": unix.CLONE_NEWNS, "pid": unix.CLONE_NEWPID, "net": unix.CLONE_NEWNET,
		"ipc": unix.CLONE_NEWIPC, "uts": unix.CLONE_NEWUTS, "cgroup": unix.CLONE_NEWCGROUP,
	} {
		all = append(all,
			try("clone a "+name+" namespace", unix.EPERM, unix.SYS_CLONE, flag|uintptr(unix.SIGCHLD)),
			try("unshare a "+name+" namespace", unix.EPERM, unix.SYS_UNSHARE, flag))
	}
	return append(all,
		try("unshare a time namespace", unix.EPERM, unix.SYS_UNSHARE, unix.CLONE_NEWTIME),
		try("TIOCSTI", unix.EPERM, unix.SYS_IOCTL, 0, unix.TIOCSTI),
		try("TIOCSTI with high bits", unix.EPERM, unix.SYS_IOCTL, 0, high|unix.TIOCSTI),
		try("TIOCLINUX", unix.EPERM, unix.SYS_IOCTL, 0, unix.TIOCLINUX),
		try("TIOCLINUX with high bits", unix.EPERM, unix.SYS_IOCTL, 0, high|unix.TIOCLINUX),
		try("TIOCSETD", unix.EPERM, unix.SYS_IOCTL, 0, unix.TIOCSETD),
		try("set another's rlimit", unix.EPERM, unix.SYS_PRLIMIT64, 1, unix.RLIMIT_NOFILE, 8),
		try("set another's rlimit from a high address", unix.EPERM, unix.SYS_PRLIMIT64, 1, unix.RLIMIT_NOFILE, high),
		try("seize, stopping the exit", unix.EPERM, unix.SYS_PTRACE, unix.PTRACE_SEIZE, 2, 0, unix.PTRACE_O_TRACEEXIT|unix.PTRACE_O_TRACEEXEC),
		try("ask to stop the exit", unix.EPERM, unix.SYS_PTRACE, unix.PTRACE_SETOPTIONS, 2, 0, unix.PTRACE_O_TRACEEXIT),
		try("a lease", unix.EPERM, unix.SYS_FCNTL, 0, unix.F_SETLEASE),
		try("personality READ_IMPLIES_EXEC", unix.EPERM, unix.SYS_PERSONALITY, 0x0400000),
		try("socketpair of TIPC", unix.EAFNOSUPPORT, unix.SYS_SOCKETPAIR, unix.AF_TIPC, unix.SOCK_STREAM),
	)
}

// ordinary lists the twins that every policy allows.
func ordinary() []attempt {
	return []attempt{
		try("fork", 0, unix.SYS_CLONE, uintptr(unix.SIGCHLD)),
		try("a thread", 0, unix.SYS_CLONE, unix.CLONE_VM|unix.CLONE_FS|unix.CLONE_FILES|unix.CLONE_SIGHAND|unix.CLONE_THREAD),
		try("unshare descriptors", 0, unix.SYS_UNSHARE, unix.CLONE_FILES),
		try("seize", 0, unix.SYS_PTRACE, unix.PTRACE_SEIZE, 2, 0, unix.PTRACE_O_TRACEEXEC),
		try("poke", 0, unix.SYS_PTRACE, unix.PTRACE_POKEDATA, 2, 0, unix.PTRACE_O_TRACEEXIT),
		try("a lock", 0, unix.SYS_FCNTL, 0, unix.F_SETLK),
		try("TCGETS", 0, unix.SYS_IOCTL, 0, unix.TCGETS),
		try("set one's own rlimit", 0, unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, 8),
		try("read another's rlimit", 0, unix.SYS_PRLIMIT64, 1, unix.RLIMIT_NOFILE, 0, 8),
		try("ask for the personality", 0, unix.SYS_PERSONALITY, 0xffffffff),
		try("turn randomization off", 0, unix.SYS_PERSONALITY, 0x0040000),
		try("a Unix socketpair", 0, unix.SYS_SOCKETPAIR, unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC),
		try("SO_REUSEADDR", 0, unix.SYS_SETSOCKOPT, 0, unix.SOL_SOCKET, unix.SO_REUSEADDR),
	}
}

func TestParentPolicy(t *testing.T) {
	more := func(a attempt) bool { return a.name == "setns" || a.name == "unshare a cgroup namespace" }
	const nextMounts, previousMounts, longer = 0x8010b70b, 0x8010b70c, 8 << 16
	check(t, Parent(), append(slices.DeleteFunc(dangerous(), more),
		try("setns", 0, unix.SYS_SETNS),
		try("unshare a cgroup namespace", 0, unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP),
		try("unshare it with a user namespace", unix.EPERM, unix.SYS_UNSHARE, unix.CLONE_NEWCGROUP|unix.CLONE_NEWUSER),
		try("NS_MNT_GET_NEXT", unix.EPERM, unix.SYS_IOCTL, 0, nextMounts),
		try("NS_MNT_GET_NEXT with a longer struct", unix.EPERM, unix.SYS_IOCTL, 0, nextMounts+longer),
		try("NS_MNT_GET_PREV", unix.EPERM, unix.SYS_IOCTL, 0, previousMounts),
		try("another ioctl", 0, unix.SYS_IOCTL, 0, unix.TCGETS),
	))
}

// preallocations lists FS_IOC_RESVSP, FS_IOC_RESVSP64 and FS_IOC_ZERO_RANGE.
func preallocations() (all []attempt) {
	for _, request := range []uintptr{0x40305828, 0x4030582a, 0x40305839} {
		all = append(all, try("preallocation by ioctl", unix.ENOTTY, unix.SYS_IOCTL, 0, request))
	}
	return all
}

func TestForbidPreallocation(t *testing.T) {
	for _, policy := range []Policy{Container(), Process(mark, true)} {
		policy.ForbidPreallocation()
		check(t, policy, slices.Concat(dangerous(), ordinary(), preallocations(), []attempt{try("fallocate", unix.EOPNOTSUPP, unix.SYS_FALLOCATE)}))
	}
}

func TestMonitorPolicy(t *testing.T) {
	// It has fewer calls, so some of these fail in another way.
	for _, a := range dangerous() {
		if ask(t, Monitor(), a.call) == marker {
			t.Errorf("%s is allowed", a.name)
		}
	}
	const kvmRun, kvmSetMemory = 0xae80, 0x4020ae46
	check(t, Monitor(), append(preallocations(),
		try("fallocate", unix.ENOSYS, unix.SYS_FALLOCATE), try("socket", unix.ENOSYS, unix.SYS_SOCKET), try("connect", unix.ENOSYS, unix.SYS_CONNECT),
		try("fchmod", unix.ENOSYS, unix.SYS_FCHMOD), try("ptrace", unix.ENOSYS, unix.SYS_PTRACE),
		try("outlive hotcell", unix.EPERM, unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG), try("with high bits", unix.EPERM, unix.SYS_PRCTL, high|unix.PR_SET_PDEATHSIG),
		try("name a thread", 0, unix.SYS_PRCTL, unix.PR_SET_NAME),
		try("KVM_RUN", 0, unix.SYS_IOCTL, 0, kvmRun), try("KVM_SET_USER_MEMORY_REGION", 0, unix.SYS_IOCTL, 0, kvmSetMemory),
	))
}

func TestContainerPolicy(t *testing.T) {
	const socket, refused = unix.SYS_SOCKET, unix.EAFNOSUPPORT
	attempts := append(append(dangerous(), ordinary()...),
		try("Unix", 0, socket, unix.AF_UNIX, unix.SOCK_DGRAM),
		try("netlink routes", 0, socket, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE),
		try("netfilter", refused, socket, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_NETFILTER),
		try("TCP_NODELAY", 0, unix.SYS_SETSOCKOPT, 0, unix.SOL_TCP, unix.TCP_NODELAY),
		try("TCP_ULP", unix.ENOENT, unix.SYS_SETSOCKOPT, 0, unix.SOL_TCP, unix.TCP_ULP),
		try("another level's option 31", 0, unix.SYS_SETSOCKOPT, 0, unix.SOL_SOCKET, unix.TCP_ULP),
	)
	for _, family := range []uintptr{unix.AF_INET, unix.AF_INET6} {
		attempts = append(attempts,
			try("a stream", 0, socket, family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC),
			try("TCP", 0, socket, family, unix.SOCK_STREAM, unix.IPPROTO_TCP),
			try("datagrams", 0, socket, family, unix.SOCK_DGRAM),
			try("UDP", 0, socket, family, unix.SOCK_DGRAM, unix.IPPROTO_UDP),
			try("raw", refused, socket, family, unix.SOCK_RAW, unix.IPPROTO_TCP),
			try("ping", refused, socket, family, unix.SOCK_DGRAM, unix.IPPROTO_ICMP),
			try("SCTP", refused, socket, family, unix.SOCK_STREAM, unix.IPPROTO_SCTP),
			try("SCTP by its type", refused, socket, family, unix.SOCK_SEQPACKET),
			try("MPTCP", refused, socket, family, unix.SOCK_STREAM, unix.IPPROTO_MPTCP))
	}
	for family := range uintptr(unix.AF_MAX + 1) {
		if family != unix.AF_UNIX && family != unix.AF_INET && family != unix.AF_INET6 && family != unix.AF_NETLINK {
			attempts = append(attempts, try("another family", refused, socket, family, unix.SOCK_STREAM), try("with high bits", refused, socket, high|family, unix.SOCK_STREAM))
		}
	}
	for number, rule := range Container() {
		if len(rule.Cases) == 0 {
			attempts = append(attempts, try("a listed call", 0, uintptr(number)))
		}
	}
	check(t, Container(), attempts)
}
