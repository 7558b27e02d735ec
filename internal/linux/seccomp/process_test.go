//go:build linux

package seccomp

import (
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

const mark = unix.RLIMIT_LOCKS

func TestReferringTCPOpensNothingElse(t *testing.T) {
	p := Process(mark, true)
	p.ReferTCP()
	for _, c := range []struct {
		want Verdict
		call []uint32
	}{
		{Refer, []uint32{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM | unix.SOCK_CLOEXEC}}, {Refer, []uint32{unix.SYS_CONNECT}},
		{denied, []uint32{unix.SYS_SOCKET, unix.AF_INET6, unix.SOCK_STREAM}}, {denied, []uint32{unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_STREAM}},
		{denied, []uint32{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM}}, {denied, []uint32{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_MPTCP}},
		{denied, []uint32{unix.SYS_BIND}}, {denied, []uint32{unix.SYS_LISTEN}}, {Fail(0), []uint32{unix.SYS_SETSOCKOPT, 3, unix.IPPROTO_TCP}},
	} {
		data := newCall(c.call[0])
		for i, arg := range c.call[1:] {
			data[offsetArgs/4+2*i] = arg
		}
		if got := machine(t, p.Compile())(data); got != c.want {
			t.Errorf("%d: got %#x, want %#x", c.call, got, c.want)
		}
	}
}

func TestProcessPolicy(t *testing.T) {
	const here = uintptr(cwd)
	attempts := slices.Concat(dangerous(), ordinary(), []attempt{
		try("a Unix socket", unix.EPERM, unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_STREAM),
		try("a TCP socket", unix.EPERM, unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM),
		try("bind", unix.EPERM, unix.SYS_BIND), try("connect", unix.EPERM, unix.SYS_CONNECT),
		try("a pair for packets", 0, unix.SYS_SOCKETPAIR, unix.AF_UNIX, unix.SOCK_SEQPACKET),
		try("a pair for datagrams", unix.EAFNOSUPPORT, unix.SYS_SOCKETPAIR, unix.AF_UNIX, unix.SOCK_DGRAM),
		try("a raw pair, which is for datagrams too", unix.EAFNOSUPPORT, unix.SYS_SOCKETPAIR, unix.AF_UNIX, unix.SOCK_RAW),
		try("shmget", unix.ENOSYS, unix.SYS_SHMGET), try("mq_open", unix.ENOSYS, unix.SYS_MQ_OPEN),

		try("setrlimit", 0, unix.SYS_SETRLIMIT, unix.RLIMIT_NOFILE), try("setrlimit of the mark", unix.EPERM, unix.SYS_SETRLIMIT, mark),
		try("read the mark", 0, unix.SYS_PRLIMIT64, 0, mark, 0, 8), try("set the mark", unix.EPERM, unix.SYS_PRLIMIT64, 0, high|mark, 8),
		try("another filter", 0, unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC),
		try("a listener", unix.EPERM, unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_LOG),

		try("open to read", 0, unix.SYS_OPENAT, here, 0, unix.O_RDONLY), try("open to write", 0, unix.SYS_OPENAT, here, 0, unix.O_WRONLY|unix.O_TRUNC),
		try("open to read, and empty", unix.EACCES, unix.SYS_OPENAT, here, 0, unix.O_RDONLY|unix.O_TRUNC),
		try("open for neither", unix.EACCES, unix.SYS_OPENAT, here, 0, unix.O_ACCMODE),
		try("openat2", unix.ENOSYS, unix.SYS_OPENAT2), try("inotify", unix.ENOSYS, unix.SYS_INOTIFY_ADD_WATCH),
		try("setxattr", unix.EOPNOTSUPP, unix.SYS_FSETXATTR), try("getxattr", unix.EOPNOTSUPP, unix.SYS_GETXATTR),
		try("setxattrat", unix.ENOSYS, unix.SYS_SETXATTRAT), try("file_setattr", unix.ENOSYS, unix.SYS_FILE_SETATTR),
		try("fallocate", unix.EOPNOTSUPP, unix.SYS_FALLOCATE),
		try("FS_IOC_SETFLAGS", unix.ENOTTY, unix.SYS_IOCTL, 0, unix.FS_IOC_SETFLAGS), try("SIOCSPGRP", unix.ENOTTY, unix.SYS_IOCTL, 0, unix.SIOCSPGRP),

		try("F_SETOWN", unix.EPERM, unix.SYS_FCNTL, 0, unix.F_SETOWN), try("F_SETOWN_EX", unix.EPERM, unix.SYS_FCNTL, 0, unix.F_SETOWN_EX),
		try("renice a user", unix.EPERM, unix.SYS_SETPRIORITY, unix.PRIO_USER), try("ionice a group", unix.EPERM, unix.SYS_IOPRIO_SET, 2),
	})
	check(t, Process(mark, true), append(attempts, try("pidfd_send_signal", 0, unix.SYS_PIDFD_SEND_SIGNAL)))
	check(t, Process(mark, false), append(attempts, try("pidfd_send_signal", unix.ENOSYS, unix.SYS_PIDFD_SEND_SIGNAL)))
}

// An error outranks a referral, so the kernel cannot be asked about these.
func TestReferrals(t *testing.T) {
	for _, c := range []struct {
		name        string
		scoped, old Verdict
		call        []uint32
	}{
		{"fchmodat", Refer, Refer, []uint32{unix.SYS_FCHMODAT}},
		{"fchown", Refer, Refer, []uint32{unix.SYS_FCHOWN}},
		{"utimensat", Refer, Refer, []uint32{unix.SYS_UTIMENSAT}},
		{"truncate", Refer, Refer, []uint32{unix.SYS_TRUNCATE}},
		{"open to read and write", Refer, Refer, []uint32{unix.SYS_OPENAT, cwd, 0, unix.O_RDWR}},
		{"unlink by path", Refer, Refer, []uint32{unix.SYS_UNLINKAT, cwd}},
		{"unlink in a folder", Allow, Allow, []uint32{unix.SYS_UNLINKAT, 3}},
		{"one's own affinity", Allow, Allow, []uint32{unix.SYS_SCHED_SETAFFINITY, 0}},
		{"another's affinity", Refer, Refer, []uint32{unix.SYS_SCHED_SETAFFINITY, 7}},
		{"one's own priority", Allow, Allow, []uint32{unix.SYS_SETPRIORITY, unix.PRIO_PROCESS, 0}},
		{"another's priority", Refer, Refer, []uint32{unix.SYS_SETPRIORITY, unix.PRIO_PROCESS, 7}},
		{"another's I/O priority", Refer, Refer, []uint32{unix.SYS_IOPRIO_SET, 1, 7}},
		{"kill one's own group", Allow, Allow, []uint32{unix.SYS_KILL, 0}},
		{"kill", Allow, Refer, []uint32{unix.SYS_KILL, 7}},
		{"tkill", Allow, Refer, []uint32{unix.SYS_TKILL, 7}},
		{"tgkill", Allow, Refer, []uint32{unix.SYS_TGKILL, 7}},
		{"sigqueue", Allow, Refer, []uint32{unix.SYS_RT_SIGQUEUEINFO, 7}},
		{"tgsigqueue", Allow, Refer, []uint32{unix.SYS_RT_TGSIGQUEUEINFO, 7}},
	} {
		data := newCall(c.call[0])
		for i, arg := range c.call[1:] {
			data[offsetArgs/4+2*i] = arg
		}
		for scoped, want := range map[bool]Verdict{true: c.scoped, false: c.old} {
			if got := machine(t, Process(mark, scoped).Compile())(data); got != want {
				t.Errorf("%s, scoped %v: got %#x, want %#x", c.name, scoped, got, want)
			}
		}
	}
}

func TestWithhold(t *testing.T) {
	run := machine(t, Withhold(unix.SYS_CLONE3))
	for number := range uint32(1024) {
		if got := run(newCall(number)); (got == Allow) == (number == unix.SYS_CLONE3) {
			t.Errorf("call %d gets %#x", number, got)
		}
	}
}
