//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// scratchDir is a tmpfs of the stand-in's own. QEMU reads an initrd only by name, and a jail has no /proc
// through which to name a memfd.
const scratchDir = "/.standin"

type jail struct {
	root     string
	uid, gid int
}

// build makes the jail and leaves the calling thread inside it.
func (j jail) build(program string) error {
	name := filepath.Base(program)
	steps := []struct {
		name string
		run  func() error
	}{
		{"make the jail", func() error { return os.MkdirAll(j.root, 0o777) }},
		{"copy the executable", func() error { return j.copyIn(program) }},
		{"unshare mounts", func() error { return unix.Unshare(unix.CLONE_NEWNS) }},
		{"stop propagation", func() error { return unix.Mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, "") }},
		{"bind the jail", func() error { return unix.Mount(j.root, j.root, "", unix.MS_BIND|unix.MS_REC, "") }},
		{"enter the jail", func() error { return os.Chdir(j.root) }},
		{"own folders", j.ownFolders},
		{"make devices", j.makeDevices},
		{"lend QEMU", j.lendQEMU},
		{"pivot root", func() error { return unix.PivotRoot(".", ".") }},
		{"detach the old root", func() error { return unix.Unmount(".", unix.MNT_DETACH) }},
		{"write the pid file", func() error { return writePID(name + ".pid") }},
	}
	for _, step := range steps {
		if err := step.run(); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
	}
	return nil
}

func (j jail) copyIn(program string) error {
	src, err := os.Open(program)
	if err != nil {
		return err
	}
	defer src.Close()
	info, err := src.Stat()
	if err != nil {
		return err
	}
	dst, err := os.OpenFile(filepath.Join(j.root, info.Name()), os.O_WRONLY|os.O_CREATE|unix.O_NOFOLLOW, info.Mode())
	if err != nil {
		return err
	}
	defer dst.Close()
	var st unix.Stat_t
	if err := unix.Fstat(int(dst.Fd()), &st); err != nil || st.Nlink > 1 {
		return errors.Join(err, fmt.Errorf("%s is a hard link", dst.Name()))
	}
	_, err = io.Copy(dst, src)
	return errors.Join(err, dst.Chown(j.uid, j.gid))
}

// ownFolders does not recurse: what the caller put in the jail keeps its owner.
func (j jail) ownFolders() error {
	for _, dir := range []string{".", "dev", "dev/net", "run"} {
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700), os.Chown(dir, j.uid, j.gid)); err != nil {
			return err
		}
	}
	return nil
}

// makeDevices makes only urandom, which proves that the real jailer's other nodes could be made and opened.
func (j jail) makeDevices() error {
	for _, path := range []string{"dev/kvm", "dev/net/tun"} {
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("mknod %s: %w", path, unix.EEXIST)
		}
	}
	const path = "dev/urandom"
	if err := unix.Mknod(path, unix.S_IFCHR|0o600, int(unix.Mkdev(1, 9))); err != nil {
		return fmt.Errorf("mknod %s: %w", path, err)
	}
	f, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("%w: Firecracker cannot open its devices on a nodev mount", err)
	}
	return errors.Join(f.Close(), os.Chown(path, j.uid, j.gid))
}

// lendQEMU adds what only the stand-in needs.
func (j jail) lendQEMU() error {
	for _, dir := range []string{"usr", "lib", "lib64"} {
		if _, err := os.Stat("/" + dir); err != nil {
			continue
		}
		if err := errors.Join(
			os.Mkdir(dir, 0o755),
			unix.Mount("/"+dir, dir, "", unix.MS_BIND|unix.MS_REC, ""),
			unix.MountSetattr(unix.AT_FDCWD, dir, unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}),
		); err != nil {
			return err
		}
	}
	return errors.Join(
		os.WriteFile("dev/null", nil, 0o600),
		unix.Mount("/dev/null", "dev/null", "", unix.MS_BIND, ""),
		os.Mkdir("."+scratchDir, 0o700),
		unix.Mount("tmpfs", "."+scratchDir, "tmpfs", 0, fmt.Sprintf("mode=700,uid=%d,gid=%d", j.uid, j.gid)),
	)
}

func writePID(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(f, os.Getpid())
	return errors.Join(err, f.Close())
}
