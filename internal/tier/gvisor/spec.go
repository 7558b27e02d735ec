//go:build linux

package gvisor

import (
	"encoding/json"
	"path"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/agent"
	"github.com/hotcell-sandbox/hotcell/internal/linux/capture"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/linux/seccomp"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
	"github.com/hotcell-sandbox/hotcell/internal/tier/container"
)

// argv names even the settings that are the default, since a later release may have others.
func argv(plan *tier.Plan) []string {
	command := []string{"run"}
	if restoresMemory(plan) {
		command = []string{"restore", "--image-path=" + container.JailSnapshot}
	}
	return slices.Concat([]string{
		"runsc",
		"--platform=systrap",
		// Only a loopback, within gVisor's own stack. The agent needs a raw socket to set its
		// redirects, and then loses the means to make one.
		"--network=none", "--net-raw",
		// No socket or FIFO among the files leads to a program of the host.
		"--host-uds=none", "--host-fifo=none",
		// What is written goes to the jail's scratch, which the host bounds. Nothing else writes there.
		"--overlay2=none", "--file-access=exclusive",
		// The workspace's changes are written by way of another mount.
		"--file-access-mounts=shared",
		// The jail is in its cgroups already, and has nothing of the host's to tune.
		"--ignore-cgroups", "--host-settings=ignore",
		"--root=" + stateFolder,
	}, command, []string{"--bundle=" + path.Dir(container.JailConfig), plan.ID})
}

const stateFolder = "/state"

// A bundle is the OCI description of one sandbox.
type bundle struct{ plan *tier.Plan }

// hostFilter makes it safe to freeze a session. Systrap has its stubs wait in a seccomp
// notification, which the freezer interrupts, and it then kills the stub or loses a request to
// it. On a kernel without those it uses futexes, which are only restarted.
func (b bundle) hostFilter() []byte {
	if !b.plan.Session {
		return nil
	}
	return seccomp.HideListeners()
}

// config is that of a [container.Runtime].
func (b bundle) config(a agent.Config, lent []string) string {
	a.Setup = b.setup(&a)
	for _, name := range lent {
		a.Setup.Lent = append(a.Setup.Lent, []byte(name))
	}
	// gVisor has only the processors that its jail has.
	a.CPUs, a.Processes, a.Caps = nil, uint64(b.plan.Limits.Pids), a.Caps|agent.SetupCaps
	if b.plan.Session {
		a.Filter = seccomp.WithholdLimit(proctree.CommandLimit)
	}
	caps := capabilities()
	spec := specs.Spec{
		Version: specs.Version, Hostname: "hotcell", Root: &specs.Root{Path: container.JailRoot}, Mounts: b.mounts(), Linux: new(specs.Linux),
		Process: &specs.Process{
			Args: []string{container.JailAgent}, Env: a.Environ(), Cwd: "/",
			// As root, since gVisor has no ambient capabilities.
			Capabilities:    &specs.LinuxCapabilities{Bounding: caps, Permitted: caps, Effective: caps},
			NoNewPrivileges: true,
		},
	}
	encoded, _ := json.Marshal(spec) //nolint:errchkjson // Numbers and strings always encode.
	return string(encoded)
}

// capabilities are [agent.RootCaps], the right to drop them, and [agent.SetupCaps].
func capabilities() []string {
	return []string{
		"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_SETUID", "CAP_SETGID", "CAP_KILL", "CAP_SETPCAP",
		"CAP_SYS_ADMIN", "CAP_NET_ADMIN", "CAP_NET_RAW", "CAP_NET_BIND_SERVICE", "CAP_SETFCAP",
	}
}

// mounts leaves nothing writable in gVisor's own memory, where no quota would count it.
func (b bundle) mounts() []specs.Mount {
	mounts := []specs.Mount{
		{Destination: "/dev", Type: "dev"}, // the agent seals it
		{Destination: "/sys", Type: "sysfs", Options: []string{"ro"}},
		{Destination: container.SharedMemory, Type: "bind", Source: container.JailRoot + container.SharedMemory},
		// runsc covers an empty /tmp with a tmpfs unless the path is listed, and mounts nothing
		// for a type that it does not know.
		{Destination: "/tmp", Type: "as-it-is"},
	}
	// Others write there too, so each is a mount that gVisor does not cache.
	for _, v := range b.plan.Volumes {
		mounts = append(mounts, specs.Mount{Destination: v.Path, Type: "bind", Source: container.JailRoot + v.Path})
	}
	if b.plan.Workspace != nil {
		mounts = append(mounts, specs.Mount{Destination: container.Door, Type: "bind", Source: container.JailChanges, Options: []string{"ro"}})
	}
	return mounts
}

// setup has the agent do what a container's launcher would have.
func (b bundle) setup(a *agent.Config) *agent.Setup {
	s := &agent.Setup{Door: container.Door, Changes: b.plan.Workspace != nil, Restorable: b.plan.Session}
	for _, socket := range (&capture.Capture{Connections: b.plan.Connections, Loopback: b.plan.Loopback}).Netstack() {
		s.Sockets = append(s.Sockets, agent.Socket(socket))
	}
	// A container's filter keeps most of gVisor's kernel out of reach too.
	policy := seccomp.Container()
	if b.plan.Session && a.FileSize > 0 {
		policy.ForbidPreallocation()
	}
	if a.OneID && a.UID != 0 {
		s.Renaming = policy.Lend(unix.SYS_CLONE)
	}
	if s.Filters = [][]byte{policy.Compile()}; b.plan.Image.Layers != nil && a.OneID && a.UID == 0 {
		s.Filters = append(s.Filters, seccomp.FlattenOwners())
	}
	return s
}
