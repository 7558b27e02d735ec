//go:build linux && mutation

package verify_test

import (
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/verify"
)

// A mutation takes away one control, or a group that back one another up.
type mutation struct {
	tier    contract.Tier
	control string
	// asRoot is set for those that need cgroups, or ids of the sandbox's own.
	asRoot bool
	// promise, and a check of it whose name holds check, must then be broken.
	promise verify.Promise
	check   string
	edits   []edit
}

// without disables a statement that stands on a line of its own.
func without(file, statement string) edit {
	return edit{file, statement, "if false { " + statement + " }"}
}

func mutations() []mutation {
	const (
		container, process = contract.Container, contract.Process
		gvisor, spec       = contract.GVisor, "tier/gvisor/spec.go"
		microVM            = contract.MicroVM
		jail, qemu         = "tier/microvm/monitor/jail.go", "tier/microvm/monitor/qemu.go"
		wake               = "guest/boot/wake.go"
		launch, root       = "tier/container/launch.go", "tier/container/root.go"
		scratch            = "tier/container/scratch.go"
		settings, run      = "linux/cgroup/settings.go", "supervisor/run.go"
		confine, policy    = "guest/agent/confine.go", "linux/seccomp/process.go"
	)
	namespace := func(flag string) edit { return edit{launch, "|unix." + flag, ""} }
	// In the host's namespace the sandbox could not bind the resolver's port.
	noResolver := edit{launch, "sockets := w.capture.Script(s)", "sockets := []any{0}"}
	oldLandlock := edit{"linux/landlock/landlock.go", "return abi >= 6", "return false"}
	// The agent lingers for a while when its channel ends, and kills nothing.
	carelessAgent := edit{"guest/agent/agent.go", "defer a.reaper.retire()", "defer func() { for left := (unix.Timespec{Sec: 17}); unix.Nanosleep(&left, &left) != nil; {} }()"}
	return []mutation{
		{container, "seccomp", true, verify.Identity, "system calls", []edit{without(launch, "s.Seccomp(w.filter, 0)")}},
		{container, "capabilities", true, verify.Identity, "no privilege", []edit{without(confine, "s.BoundCaps(held, keep)"), without(confine, "s.SetCaps(keep)")}},
		{container, "the user namespace's own ids", true, verify.Identity, "not root, and", []edit{{"tier/container/ids.go", "Count: owners.Count}", "Count: 1000}, {Inside: 1000, Count: 1}"}}},
		{container, "the mount namespace's own root", true, verify.Filesystem, "can be read", []edit{
			without(root, `s.Call("detach the host's root", unix.SYS_UMOUNT2, ".", unix.MNT_DETACH)`),
		}},
		{container, "the pid namespace", true, verify.Tenancy, "host process", []edit{
			{launch, " | unix.CLONE_NEWPID", ""},
			{root, `"proc", "proc", "proc", noSetuidOrDevices|unix.MS_NOEXEC`, `"/proc", "proc", 0, unix.MS_BIND|unix.MS_REC`},
			{"guest/agent/agent.go", "os.Getpid() != 1 &&", "false &&"},
		}},
		{container, "the network namespace", true, verify.Network, "TCP", []edit{namespace("CLONE_NEWNET"), without(launch, "capture.RaiseLoopback(s)"), noResolver}},
		{container, "the IPC namespace", true, verify.Tenancy, "shared memory", []edit{namespace("CLONE_NEWIPC")}},
		{container, "the UTS namespace", true, verify.Tenancy, "name", []edit{
			namespace("CLONE_NEWUTS"), without(launch, `s.Call("set the host name", unix.SYS_SETHOSTNAME, "hotcell", len("hotcell"))`),
		}},
		{container, "the cgroup namespace", true, verify.Tenancy, "cgroups", []edit{{launch, "unix.CLONE_NEWCGROUP", "0"}, {confine, "unix.CLONE_NEWCGROUP", "0"}}},
		{container, "read-only mounts", true, verify.Filesystem, "can be written", []edit{{"tier/container/entries.go", "unix.MOUNT_ATTR_RDONLY | ", ""}}},
		{container, "covered sockets", true, verify.Network, "input folder", []edit{without(root, `cover(s, "/dev/null", e.Path+"/"+name)`)}},
		{container, "descriptor closing", true, verify.Filesystem, "descriptor", []edit{{"linux/spawn/steps.go", "len(fds), math.MaxUint32, 0", "math.MaxUint32, math.MaxUint32, 0"}}},
		{container, "a clean environment", true, verify.Identity, "variable", []edit{
			{run, "for _, arg := range c.Command {", "for _, v := range syscall.Environ() { command.Env = append(command.Env, []byte(v)) }\nfor _, arg := range c.Command {"},
		}},
		{container, "not following links", true, verify.Filesystem, "follows no link", []edit{
			{"guest/agent/export.go", "unix.AT_SYMLINK_NOFOLLOW", "0"}, {"guest/agent/export.go", "|unix.O_NOFOLLOW", ""},
		}},
		{container, "the bound on exports", true, verify.Filesystem, "no larger", []edit{{"supervisor/collect.go", "int64(b.contract.Limits.Disk)", "1 << 30"}}},
		{container, "the workspace's mask", true, verify.Filesystem, "excluded", []edit{{"tier/container/overlay.go", "len(o.hidden) > 0", "false"}}},
		{container, "the workspace's overlay", true, verify.Filesystem, "only as a patch", []edit{
			{"tier/container/entries.go", "unix.MOUNT_ATTR_RDONLY | ", ""},
			{"tier/container/overlay.go", `"overlay", at, "overlay", noSetuidOrDevices, options)`, "lower, at, 0, unix.MS_BIND, options)"},
		}},
		{container, "refusing absolute links in layers", true, verify.Filesystem, "no archive", []edit{{"image/layer/folder.go", "path.IsAbs(target)", "false"}}},
		{container, "dying with hotcell", false, verify.Lifecycle, "crash", []edit{{launch, "int(unix.SIGKILL)", "0"}, carelessAgent}},

		{container, "memory", true, verify.Resources, "memory", []edit{{"tier/local/limits.go", "Memory: int64(limits.Memory)", "Memory: 1 << 30"}}},
		{container, "the memory watcher", false, verify.Resources, "memory", []edit{{"tier/local/usage.go", "u.Memory > int64(c.limits.Memory)", "false"}}},
		{container, "cpus", true, verify.Resources, "CPU rate", []edit{{"tier/local/limits.go", "max(float64(limits.CPUs), 0)", "64"}}},
		{container, "cpu-time", true, verify.Resources, "CPU time", []edit{{run, "limit > 0 && b.meters", "false && b.meters"}}},
		{container, "timeout", true, verify.Resources, "elapsed", []edit{{run, "; timeout > 0 {", "; false {"}}},
		{container, "pids", true, verify.Resources, "processes", []edit{{"tier/local/limits.go", "Pids: int64(limits.Pids)", "Pids: 1024"}}},
		{container, "the rlimit on processes", false, verify.Resources, "processes", []edit{{confine, "unix.RLIMIT_NPROC: processes", "unix.RLIMIT_NPROC: 1024"}}},
		{container, "open-files", true, verify.Resources, "open files", []edit{{confine, "unix.RLIMIT_NOFILE: a.OpenFiles", "unix.RLIMIT_NOFILE: 1024"}}},
		{container, "disk", true, verify.Resources, "blocks", []edit{{scratch, "max(c.bytes, 1)", "1 << 30"}}},
		{container, "inodes", true, verify.Resources, "inodes", []edit{{scratch, "c.inodes+c.spareInodes", "100_000"}}},
		{container, "io", true, verify.Resources, "disk rate", []edit{{settings, "number(limits.IO)", "number(1 << 40)"}}},
		{container, "max-output", true, verify.Resources, "output", []edit{{run, "int64(b.contract.Limits.MaxOutput)", "-1"}}},

		{container, "rules on names", true, verify.Network, "no other name", []edit{{"egress/policy.go", "return d.name == r.Name", "return true"}}},
		{container, "rules on addresses", true, verify.Network, "direct IP", []edit{{"egress/policy.go", "return r.Range.Contains(d.address)", "return true"}}},
		{container, "checking what a name leads to", true, verify.Network, "rebinding", []edit{{"egress/policy.go", "if err != nil || class == nil {", "if true {"}}},
		{container, "the IPv6 ranges", true, verify.Network, "IPv6", []edit{{"egress/dial.go", `address.Unmap().WithZone("")`, "address"}, {"egress/address.go", `"::/3", `, ""}}},
		{container, "the check of SNI", true, verify.Network, "TLS hello", []edit{{"egress/connection.go", `case name != "" && !c.to.is(name):`, "case false:"}}},
		{container, "the check of Host", true, verify.Network, "Host header", []edit{{"egress/judge.go", `case r.Host != "" &&`, "case false &&"}}},
		{container, "answering DNS itself", true, verify.Network, "DNS name", []edit{
			{"egress/dns.go", "d := destination{name: name}", "d := destination{name: name}\n_, _ = g.policy.route(g.ctx, d, `http`)"},
		}},
		{container, "masking", true, verify.Identity, "secret", []edit{{"egress/request.go", "if e.c.policy.masks(e.c.to) {", "if false {"}}},
		{container, "secrets only over TLS", true, verify.Identity, "secret", []edit{{"egress/credential.go", " || !e.secure {", " {"}}},
		{container, "the placeholder", true, verify.Identity, "secret", []edit{{"egress/policy.go", "= secret, secret.placeholder", "= secret, secret.value.Reveal()"}}},
		{container, "net-requests", true, verify.Resources, "network bytes", []edit{{"egress/gateway.go", "int64(c.Limits.NetRequests)", "-1"}}},
		{container, "net-bytes", true, verify.Resources, "network bytes", []edit{{"egress/gateway.go", "int64(c.Limits.NetBytes)", "-1"}}},

		{container, "the check of a value in a path", true, verify.Identity, "another tenant's", []edit{{"broker/operation/request.go", "t.render(values, inPath)", "t.render(values, inField)"}}},
		{container, "a grant's expiry", true, verify.Identity, "expired", []edit{{"broker/grant.go", "most.Lifetime > 0 &&", "false &&"}}},
		{container, "a grant's revocation", true, verify.Identity, "been revoked", []edit{{"broker/grant.go", "var why string\n", "if g.Expires.After(time.Now()) { return nil }\nvar why string\n"}}},
		{container, "a grant's own sandbox", true, verify.Identity, "another sandbox", []edit{
			{"broker/holder.go", "h.holds[name] = g", "h.holds[name], anyones[name] = g, g"}, {"broker/holder.go", "var errEnded", "var anyones = map[string]*hold{}\nvar errEnded"},
			{"broker/call.go", "g, closing := h.holds[name]", "g, closing := cmp.Or(h.holds[name], anyones[name])"},
		}},
		{container, "the look-up before a retry", true, verify.Effects, "looked up", []edit{
			{"broker/write.go", `e.State == "" || e.State == receipt.NotDone`, `e.State != receipt.Confirmed`}, {"broker/write.go", "w.Lookup != nil && !reconciled", "false && !reconciled"},
		}},
		{container, "a crash's doubt", true, verify.Effects, "crash", []edit{{"broker/effect.go", `e.settle(receipt.Unknown, "hotcell did not see`, `e.settle(receipt.NotDone, "hotcell did not see`}}},

		{gvisor, "seccomp", true, verify.Identity, "system calls", []edit{{spec, "[][]byte{policy.Compile()}", "nil"}}},
		{gvisor, "the jail's own ids", true, verify.Identity, "not root, and", []edit{{"tier/container/ids.go", "{{Inside: 0, Outside: m.lease.First, Count: owners.Count}}", "{{Count: 1}, {Inside: 1, Outside: m.lease.First + 1, Count: owners.Count - 1}}"}}},
		{gvisor, "dying with hotcell", false, verify.Lifecycle, "crash", []edit{{launch, "int(unix.SIGKILL)", "0"}, carelessAgent}},
		{gvisor, "the memory watcher", true, verify.Resources, "memory", []edit{{"tier/gvisor/memory.go", "used <= m.limit", "true"}}},
		{gvisor, "cpus", true, verify.Resources, "CPU rate", []edit{{"tier/gvisor/gvisor.go", "w.Throttle()", "nil"}}},
		{gvisor, "pids", true, verify.Resources, "processes", []edit{{spec, "uint64(b.plan.Limits.Pids)", "1024"}}},

		// Within seconds the kernel would reseed by itself. So it does that just before the snapshot, and
		// draws the boot id as early as a workload could.
		{microVM, "the seed", true, verify.Tenancy, "clones", []edit{
			{wake, "if g.accept = openPort;", "_ = reseed(make([]byte, 64))\nif g.accept = openPort;"},
			{wake, "reseed(w.Seed)", `func() error { _, err := os.ReadFile("/proc/sys/kernel/random/boot_id"); return err }()`},
		}},
		{microVM, "the monitor's seccomp", true, verify.Identity, "not root, and", []edit{
			without(jail, "s.Seccomp(p.filter, 0)"), {qemu, `"on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"`, `"off"`},
			{"tier/microvm/start.go", "if w.clones {", "if false {"}, // a clone needs the filter to start
		}},
		{microVM, "the monitor's network namespace", true, verify.Identity, "the monitor sees", []edit{{jail, "|unix.CLONE_NEWNET", ""}}},

		{process, "Landlock", false, verify.Filesystem, "can be read", []edit{
			without("tier/process/launch.go", `s.Call("enter the Landlock ruleset", unix.SYS_LANDLOCK_RESTRICT_SELF, outer.FD, 0)`),
			without(confine, "a.enterRuleset(&s, p, fds[0])"),
		}},
		{process, "Landlock's signal scope", false, verify.Tenancy, "host process", []edit{{"linux/landlock/landlock.go", "unix.LANDLOCK_SCOPE_SIGNAL | ", ""}}},
		{process, "seccomp on signals", false, verify.Tenancy, "host process", []edit{oldLandlock, {policy, "if !scoped {", "if false {"}}},
		{process, "seccomp on priorities", false, verify.Tenancy, "host process", []edit{{policy, "own(1, Arg(0, unix.PRIO_PROCESS))", "Rule{Otherwise: Allow}"}}},
		{process, "seccomp on metadata", false, verify.Filesystem, "mode, times", []edit{{policy, "p.set(refer, metadata,", "p.set(Rule{Otherwise: Allow}, metadata,"}}},
		{process, "seccomp on attributes", false, verify.Filesystem, "mode, times", []edit{{policy, "Fail(unix.ENOTTY)", "Allow"}}},
		{process, "seccomp on truncation", false, verify.Filesystem, "mode, times", []edit{
			{"linux/landlock/landlock.go", "if abi >= 3 {", "if false {"}, {policy, "Fail(unix.EACCES)", "Allow"},
		}},
		{process, "seccomp on sockets", false, verify.Network, "TCP", []edit{{policy, "p.set(Rule{Otherwise: denied}, []uint32{unix.SYS_SOCKET}", "p.set(Rule{Otherwise: Allow}, []uint32{unix.SYS_SOCKET}"}}},
		{process, "seccomp on datagram pairs", false, verify.Network, "datagram", []edit{{policy, "Fail(unix.EAFNOSUPPORT)", "Allow"}}},
		{process, "seccomp on IPC", false, verify.Tenancy, "shared memory", []edit{{policy, "p := common()", "p := common()\np.set(Rule{Otherwise: Allow}, ipc)"}}},
		{process, "the mediator's check", false, verify.Filesystem, "mode, times", []edit{{"tier/process/mediate_files.go", "err = m.check(target, handle); err == nil", "true"}}},
		{process, "root's own id", true, verify.Identity, "not root", []edit{{"tier/process/process.go", "w.lease.First+image.UserID, w.lease.First+image.UserID", "0, 0"}}},
		{process, "leaving out what is excluded", false, verify.Filesystem, "excluded", []edit{{"workspace/walk.go", "!w.hidden[name]", "true"}}},
		{process, "the disk watcher", false, verify.Resources, "blocks", []edit{{"tier/local/watch.go", "w.used.Bytes > int64(w.Limits.Disk)", "false"}}},
		{process, "the agent's last act", false, verify.Lifecycle, "crash", []edit{carelessAgent}},
	}
}
