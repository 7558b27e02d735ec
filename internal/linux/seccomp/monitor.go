//go:build linux

package seccomp

import "golang.org/x/sys/unix"

// Monitor is the policy of a program that runs a virtual machine. It is handed its sockets and
// can make no other, and it changes no file's mode or owner.
func Monitor() Policy {
	p := common()
	for _, number := range []uint32{
		unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PERSONALITY, unix.SYS_UNSHARE,
		// It would put blocks past a file's end, and so past the limit on its size.
		unix.SYS_FALLOCATE,
	} {
		delete(p, number)
	}
	// Among the other requests is that call by another name.
	const kvm = 0xae << 8
	p[unix.SYS_IOCTL] = Rule{[]Case{when(Allow, Masked(1, requestType, kvm))}, Fail(unix.ENOTTY)}
	// It must die with hotcell. It has no other id to change to, and QEMU's own filter denies an exec.
	p[unix.SYS_PRCTL] = Rule{[]Case{when(denied, Arg(0, unix.PR_SET_PDEATHSIG))}, Allow}
	return p
}

// OpenAsStdin makes an open with exactly these flags return descriptor 0, whatever its path.
func (p Policy) OpenAsStdin(flags uint32) {
	p[unix.SYS_OPENAT] = Rule{[]Case{when(Fail(0), Arg(2, flags))}, Allow}
}
