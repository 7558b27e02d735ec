//go:build linux

package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

var jailerFlags = map[string]flagKind{
	"id": required, "exec-file": required, "uid": required, "gid": required,
	"chroot-base-dir": single, "resource-limit": repeated,
	"cgroup": absent, "cgroup-version": absent, "parent-cgroup": absent,
	"netns": absent, "daemonize": absent, "new-pid-ns": absent, "help": absent,
}

func jailer(args []string) error {
	started := microseconds(unix.CLOCK_MONOTONIC)
	f, rest, err := parseFlags(args, jailerFlags)
	if err != nil {
		return err
	}
	if f["version"] != nil {
		fmt.Printf("Jailer v%s\n\n", version)
		return nil
	}
	id := f.value("id", "")
	program, programErr := resolve(f, "exec-file", "", 0)
	base, baseErr := resolve(f, "chroot-base-dir", "/srv/jailer", os.ModeDir)
	uid, uidErr := parseOwner(f, "uid")
	gid, gidErr := parseOwner(f, "gid")
	limits, limitsErr := parseLimits(f["resource-limit"])
	if err := errors.Join(checkInstanceID(id), programErr, baseErr, uidErr, gidErr, limitsErr); err != nil {
		return err
	}
	name := filepath.Base(program)
	if !strings.Contains(name, "firecracker") {
		return fmt.Errorf(`the name of --exec-file must contain "firecracker": %s`, name)
	}

	j := jail{root: filepath.Join(base, name, id, "root"), uid: uid, gid: gid}
	if err := j.build(program); err != nil {
		return err
	}
	for resource, n := range limits {
		if err := unix.Setrlimit(resource, &unix.Rlimit{Cur: n, Max: n}); err != nil {
			return fmt.Errorf("set resource limit: %w", err)
		}
	}
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("close descriptors: %w", err)
	}
	if err := errors.Join(syscall.Setgroups(nil), syscall.Setgid(gid), syscall.Setuid(uid)); err != nil {
		return fmt.Errorf("drop privileges: %w", err)
	}
	cpu := microseconds(unix.CLOCK_PROCESS_CPUTIME_ID)
	argv := []string{"/" + name, "--id", id, "--start-time-us", started, "--start-time-cpu-us", cpu, "--parent-cpu-time-us", cpu}
	return fmt.Errorf("exec into Firecracker: %w", unix.Exec(argv[0], append(argv, rest...), nil))
}

// resolve follows links, so the jail is named after the file that --exec-file leads to.
func resolve(f flags, name, fallback string, want os.FileMode) (string, error) {
	path, err := filepath.EvalSymlinks(f.value(name, fallback))
	if err != nil {
		return "", fmt.Errorf("--%s: %w", name, err)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Type() != want {
		return "", fmt.Errorf("--%s: %s is the wrong type of file", name, path)
	}
	return filepath.Abs(path)
}

func parseOwner(f flags, name string) (int, error) {
	n, err := strconv.ParseUint(f.value(name, ""), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("invalid %s: %w", name, err)
	}
	return int(n), nil
}

func parseLimits(args []string) (map[int]uint64, error) {
	limits := map[int]uint64{unix.RLIMIT_NOFILE: 2048}
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		resource, ok := map[string]int{"fsize": unix.RLIMIT_FSIZE, "no-file": unix.RLIMIT_NOFILE}[name]
		n, err := strconv.ParseUint(value, 10, 64)
		if !ok || err != nil {
			return nil, fmt.Errorf("invalid resource limit %q", arg)
		}
		limits[resource] = n
	}
	return limits, nil
}

func microseconds(clock int32) string {
	var now unix.Timespec
	_ = unix.ClockGettime(clock, &now)
	return strconv.FormatInt(now.Nano()/1000, 10)
}
