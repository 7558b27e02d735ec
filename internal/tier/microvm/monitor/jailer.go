//go:build linux

package monitor

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
	"github.com/hotcell-sandbox/hotcell/internal/tier/local"
)

// The sockets that Firecracker makes, in the one folder of its jail that it may write.
const apiSocket, vsockSocket = "run/api.socket", "run/vsock.socket"

// underJailer starts Firecracker's own jailer, which takes root. That changes the root and the ids,
// and Firecracker then installs its own seccomp filters. The namespaces and cgroups are hotcell's.
func (j *Jail) underJailer(f *Firecracker, m *Machine) error {
	base, files := filepath.Join(j.folder, "jail"), m.files()
	if err := os.MkdirAll(base, 0o700); err != nil {
		return err
	}
	uid, gid := j.owner()
	argv := []string{
		KeeperName, f.jailer, "--id", m.ID, "--exec-file", f.path, "--uid", strconv.Itoa(uid), "--gid", strconv.Itoa(gid),
		"--chroot-base-dir", base, "--", "--api-sock", "/" + apiSocket, "--level", "Warning",
	}
	return j.start(files, local.Launch{Script: func(stdio []any) *spawn.Script {
		s := j.isolate(0)
		mounts := openFiles(s, files)
		s.Pause()
		j.joinCgroups(s)
		// It has room for the jailer's copy of Firecracker, and holds the device that the jailer makes.
		s.Call("mount the jail", unix.SYS_MOUNT, "tmpfs", base, "tmpfs", unix.MS_NOSUID, fmt.Sprintf("mode=755,nr_inodes=256,size=%d", f.size+32<<20))
		s.Call("enter the jail", unix.SYS_CHDIR, base)
		root := filepath.Join(filepath.Base(f.path), m.ID, "root")
		makeFolders(s, root, map[string]bool{})
		s.Call("enter the jail", unix.SYS_CHDIR, root)
		placeFiles(s, files, mounts)

		s.Inherit(stdio[0], stdio[1], stdio[1])
		s.SetGroups()
		j.restrict(s)
		s.Exec("/proc/self/exe", argv, nil)
		return s
	}})
}

// KeeperName is the argv[0] that makes a program the keeper.
const KeeperName = "hotcell-keeper"

// A change of id cancels the signal by which a process dies with hotcell. So the jailer is the child
// of a keeper, which changes none, and whose death ends the pid namespace. It only waits.
func init() {
	if len(os.Args) < 2 || os.Args[0] != KeeperName || os.Getpid() != 1 {
		return
	}
	jailer := exec.Command(os.Args[1], os.Args[2:]...)
	jailer.Stdout, jailer.Stderr = os.Stdout, os.Stderr
	if err := jailer.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "Firecracker or its jailer:", err)
	}
	os.Exit(0)
}

// dialJailed connects to a socket in the jail, which is the keeper's current folder. Firecracker
// owns the jail, and a link there must not lead the host to another socket.
func (j *Jail) dialJailed(ctx context.Context, name string) (net.Conn, error) {
	root, err := unix.Open("/proc/"+strconv.Itoa(j.Pid())+"/cwd", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(root)
	socket, err := unix.Openat2(root, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_BENEATH})
	if err != nil {
		return nil, err
	}
	defer unix.Close(socket)
	return new(net.Dialer).DialContext(ctx, "unix", "/proc/self/fd/"+strconv.Itoa(socket))
}
