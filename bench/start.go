//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// start times whole commands that run `true`, from exec to exit.
func (b *bench) start() error {
	runc, err := b.bundle("runc", true)
	if err != nil {
		return err
	}
	crun, err := b.bundle("crun", false)
	if err != nil {
		return err
	}
	commands := []command{
		runcTrue(runc),
		{name: "crun, no cgroup, no seccomp", argv: []string{"crun", "--root", crun + "/state", "--cgroup-manager=disabled", "run", "--bundle", crun, containerID()}},
		bwrapTrue(),
		{name: "hotcell, every default control", argv: []string{b.hotcell, "run", "--", "true"}},
		{name: "hotcell `--tier process`", argv: []string{b.hotcell, "run", "--tier", "process", "--", "true"}},
	}
	if b.before != "" {
		commands = append(commands,
			command{name: "hotcell before, every default control", argv: []string{b.before, "run", "--", "true"}},
			command{name: "hotcell before, `--tier process`", argv: []string{b.before, "run", "--tier", "process", "--", "true"}})
	}
	return compare("Start and exit of `true`", "runc", b.runs, commands)
}

func containerID() string { return fmt.Sprint("hotcell-bench-", os.Getpid()) }

func runcTrue(bundle string) command {
	return command{name: "runc, memory and pids limits, no seccomp", argv: []string{"runc", "--root", bundle + "/state", "run", "--bundle", bundle, containerID()}}
}

func bwrapTrue() command {
	return command{name: "bubblewrap, no cgroup, no seccomp", argv: strings.Fields("bwrap --unshare-all --ro-bind /usr /usr --symlink usr/bin /bin " +
		"--symlink usr/lib /lib --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp true")}
}

// bundle makes the runtime's own default OCI bundle, over the host's /usr.
func (b *bench) bundle(runtime string, limits bool) (dir string, err error) {
	if dir, err = os.MkdirTemp(b.dir, runtime); err != nil {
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
	type object = map[string]any
	var spec object
	data, err := os.ReadFile(dir + "/config.json")
	if err = errors.Join(err, json.Unmarshal(data, &spec)); err != nil {
		return "", err
	}
	process, linux := spec["process"].(object), spec["linux"].(object)
	process["args"], process["terminal"] = []string{"true"}, false
	spec["mounts"] = append(spec["mounts"].([]any), object{"destination": "/usr", "source": "/usr", "type": "bind", "options": []string{"rbind", "ro"}})
	if limits {
		// With no cgroupsPath, runc makes its cgroups beneath the caller's.
		resources := linux["resources"].(object)
		resources["memory"], resources["pids"] = object{"limit": 2 << 30}, object{"limit": 1024}
	}
	if data, err = json.Marshal(spec); err != nil {
		return "", err
	}
	return dir, os.WriteFile(dir+"/config.json", data, 0o600)
}
