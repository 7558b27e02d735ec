//go:build linux

package main

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/hotcell-sandbox/hotcell/internal/bench"
)

// peers returns the other ways to run a program of the host's /usr.
func (b *suite) peers() []bench.Peer {
	all := []bench.Peer{{Name: "bubblewrap", Line: func(argv ...string) ([]string, error) { return bwrapLine(argv...), nil }}}
	for _, runtime := range []string{"crun", "runc", "runsc"} {
		all = append(all, bench.Peer{Name: runtime, Line: func(argv ...string) ([]string, error) { return b.ociLine(runtime, argv...) }})
	}
	return all
}

// lent returns what a peer must show of the host for a program, besides /usr. It pays for no
// mount that the program can do without.
func lent(program string) []string {
	if filepath.IsAbs(program) {
		return []string{program}
	} else if program == "python3" {
		return []string{"/etc/alternatives"} // by which Debian's numpy finds its BLAS
	}
	return nil
}

// inside returns where a peer shows a path of the host: a program is at the top, since /tmp would hide it.
func inside(path string) string {
	if strings.HasPrefix(path, "/etc/") || !filepath.IsAbs(path) {
		return path
	}
	return "/" + filepath.Base(path)
}

func bwrapLine(argv ...string) []string {
	line := strings.Fields("bwrap --unshare-all --die-with-parent --setenv PATH /usr/local/bin:/usr/bin --ro-bind /usr /usr --symlink usr/bin /bin " +
		"--symlink usr/lib /lib --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp")
	for _, path := range lent(argv[0]) {
		line = append(line, "--ro-bind", path, inside(path))
	}
	return slices.Concat(line, []string{inside(argv[0])}, argv[1:])
}

func bwrapTrue() command {
	return command{name: "bubblewrap, no cgroup, no seccomp", argv: bwrapLine("true")}
}

func (b *suite) runcTrue() (command, error) {
	line, err := b.ociLine("runc", "true")
	return command{name: "runc, memory and pids limits, no seccomp", argv: line}, err
}

func containerID() string { return "hotcell-bench-" + rand.Text() }

// runtimeLine returns a command line of an OCI runtime, which keeps its state in a bundle.
func runtimeLine(runtime, bundle string, args ...string) []string {
	flags := map[string][]string{"crun": {"--cgroup-manager=disabled"}, "runsc": {"--platform=systrap", "--network=none", "--ignore-cgroups"}}
	return slices.Concat([]string{runtime, "--root", bundle + "/state"}, flags[runtime], args)
}

// ociLine returns the command line with which a runtime runs argv.
func (b *suite) ociLine(runtime string, argv ...string) (_ []string, err error) {
	key := runtime + "\x00" + strings.Join(argv, "\x00")
	if b.bundles[key] == "" {
		if b.bundles[key], err = b.bundle(runtime, argv); err != nil {
			return nil, err
		}
	}
	return runtimeLine(runtime, b.bundles[key], "run", "--bundle", b.bundles[key], containerID()), nil
}

// bundle makes the runtime's own default OCI bundle, over the host's /usr. Only runc's has limits.
func (b *suite) bundle(runtime string, argv []string) (string, error) {
	dir, err := os.MkdirTemp(b.dir, runtime)
	if err != nil {
		return "", err
	}
	err = os.MkdirAll(dir+"/rootfs/usr", 0o755)
	for _, name := range []string{"bin", "lib", "lib64"} {
		err = errors.Join(err, os.Symlink("usr/"+name, dir+"/rootfs/"+name))
	}
	generate := exec.Command(runtime, "spec")
	generate.Dir = dir
	if err = errors.Join(err, generate.Run()); err != nil {
		return "", err
	}
	var spec specs.Spec
	data, err := os.ReadFile(dir + "/config.json")
	if err = errors.Join(err, json.Unmarshal(data, &spec)); err != nil {
		return "", err
	}
	spec.Process.Args, spec.Process.Terminal = slices.Concat([]string{inside(argv[0])}, argv[1:]), false
	for _, path := range append(lent(argv[0]), "/usr") {
		spec.Mounts = append(spec.Mounts, specs.Mount{Destination: inside(path), Source: path, Type: "bind", Options: []string{"rbind", "ro"}})
	}
	if filepath.IsAbs(argv[0]) {
		spec.Mounts = append(spec.Mounts, specs.Mount{Destination: "/tmp", Source: "tmpfs", Type: "tmpfs"})
	}
	if runtime == "runc" {
		// With no cgroupsPath, runc makes its cgroups beneath the caller's.
		spec.Linux.Resources.Memory, spec.Linux.Resources.Pids = &specs.LinuxMemory{Limit: new(int64(2 << 30))}, &specs.LinuxPids{Limit: new(int64(1024))}
	}
	if data, err = json.Marshal(spec); err != nil {
		return "", err
	}
	return dir, os.WriteFile(dir+"/config.json", data, 0o600)
}
