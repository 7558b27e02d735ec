package supervisor

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/export"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// reportLimits records the use of each limit, and explains those that were reached.
func (b *Sandbox) reportLimits(output *passed) {
	r, limits := &b.receipt, &b.contract.Limits
	host, inside := b.meters.host, b.meters.noteInside(wire.Usage{Disk: b.meters.host.Disk, Inodes: b.meters.host.Inodes})
	r.Usage = receipt.Usage{
		ElapsedSeconds: r.Usage.ElapsedSeconds, CPUSeconds: host.CPUTime.Seconds(), ThrottledSeconds: host.Throttled.Seconds(),
		MemoryBytes: host.Memory, Pids: cmp.Or(host.Pids, inside.Pids), IOBytes: host.IOBytes, OutputBytes: output.bytes,
		OpenFiles: inside.OpenFiles, DiskBytes: inside.Disk, Inodes: inside.Inodes,
		NetBytes: b.meters.network.Bytes, NetRequests: b.meters.network.Requests,
	}
	// A throttle is worth a line when it is what the run mostly waited for.
	held := func(seconds float64) bool { return seconds > 0.5 && seconds > r.Usage.ElapsedSeconds/2 }
	ioSeconds := float64(host.IOBytes) / float64(limits.IO)

	explained := host.Starved
	if host.Starved {
		b.say("killed: %s", b.hostRanOut())
	}
	// Where a sandbox has one id, the threads that its agent has gained count toward its rlimit.
	var spareThreads int64
	if r.Limits[contract.LimitPids].BestEffort != "" {
		spareThreads = 3
	}
	// A full filesystem refuses, while a watcher can only kill.
	noFile, noWrite := "refused a new file", "refused a write"
	if host.OutOfDisk {
		noFile, noWrite = "killed", "killed"
	}
	if host.OutOfDisk && inside.Disk < int64(limits.Disk) && inside.Inodes < int64(limits.Inodes) {
		b.say("killed: folders nest too deep for the disk limit to be checked")
	}
	for _, l := range []struct {
		name    contract.Limit
		reached bool
		effect  string
		// symptom is how programs report the limit, for one that a meter may miss.
		symptom string
	}{
		{contract.LimitMemory, host.OutOfMemory && !host.Starved, "killed", ""},
		{contract.LimitCPUs, held(host.Throttled.Seconds()), "slowed", ""},
		{contract.LimitCPUTime, r.Outcome == receipt.CPUTime, "killed", ""},
		{contract.LimitTimeout, r.Outcome == receipt.Timeout, "stopped", ""},
		{contract.LimitPids, host.ForkRefused || inside.Pids >= max(int64(limits.Pids)-spareThreads, 2), "refused a new process or thread", ""},
		{contract.LimitOpenFiles, inside.OpenFiles >= int64(limits.OpenFiles), "refused a descriptor", "too many open files"},
		{contract.LimitInodes, inside.Inodes >= int64(limits.Inodes), noFile, ""},
		{contract.LimitDisk, inside.Disk >= int64(limits.Disk), noWrite, "no space left on device"},
		{contract.LimitIO, held(ioSeconds), "slowed", ""},
		{contract.LimitMaxOutput, output.over, "killed", ""},
		{contract.LimitNetBytes, b.meters.network.BytesReached, "refused traffic", ""},
		{contract.LimitNetRequests, b.meters.network.RequestsReached, "refused a request", ""},
	} {
		limit := r.Limits[l.name]
		limit.Reached = l.reached
		r.Limits[l.name] = limit
		if l.reached {
			b.say("%s: %s", l.effect, b.limitReached(l.name))
			explained = true
		} else if !explained && r.ExitCode != 0 && l.symptom != "" && bytes.Contains(bytes.ToLower(output.tail), []byte(l.symptom)) {
			b.say("the %s limit of %s may have been reached; %s raises it", l.name, limit.Value, b.setting(l.name))
			explained = true
		}
	}
	if !explained && r.Outcome == receipt.Exited && r.ExitCode != 0 && r.Network.Decisions == nil && b.results.Tenant == "" {
		b.hint()
	}
}

func (b *Sandbox) limitReached(name contract.Limit) string {
	return fmt.Sprintf("the %s limit of %s was reached; %s raises it", name, b.contract.Limits.Text(name), b.setting(name))
}

func (b *Sandbox) hostRanOut() string {
	return fmt.Sprintf("the host, or a cgroup that hotcell is in, ran out of memory before the limit of %s was reached", b.contract.Limits.Memory)
}

// setting names what sets a limit, for whoever asked for the sandbox.
func (b *Sandbox) setting(name contract.Limit) string {
	switch {
	case b.plan.Session && name == contract.LimitTimeout:
		return "the sandbox's timeout"
	case b.plan.Session && b.results.Tenant != "":
		return "the template's limits." + string(name)
	case b.results.Tenant != "":
		return "limits." + string(name)
	default:
		return "--" + string(name)
	}
}

// hint says what a failed command may have expected to find inside.
func (b *Sandbox) hint() {
	if b.traits.Modules {
		return // the host's programs are of no use there
	} else if b.state.Log.HashOnly.Load() {
		return // the receipt would name the program
	}
	program := b.contract.Command[0]
	if hint := b.plan.Image.Hint(program); hint != "" {
		b.say("%s", hint)
	} else if _, err := os.Stat(program); err == nil && b.receipt.ExitCode == wire.NotFound && len(b.plan.Inputs) == 0 && b.plan.Workspace == nil && filepath.IsLocal(program) {
		b.say("%q is on the host, and not in the sandbox: let it in with -i", program)
	}
}

// mostSkips bounds the lines about exports that were left out.
const mostSkips = 10

func (b *Sandbox) reportExports(result *export.Result, err error) {
	b.receipt.Exports = append(b.receipt.Exports, result.Files...)
	if err != nil {
		b.fallShort("%v", err)
	}
	unlisted := 0
	for i, entry := range result.Skipped {
		why, lost := b.explainSkip(entry.Skipped)
		switch {
		case entry.Skipped == wire.TooMany:
			b.fallShort("not all was exported: %s", why)
		// A loss is always listed while the exit code does not yet show one.
		case lost && (i < mostSkips || b.receipt.ExitCode == 0):
			b.fallShort("did not export %.200q: %s", entry.Path, why)
		case i < mostSkips:
			b.say("did not export %.200q: %s", entry.Path, why)
		default:
			unlisted++
		}
	}
	if unlisted > 0 {
		b.say("did not export %d more", unlisted)
	}
	for i, matched := range result.Matched {
		if !matched && err == nil {
			b.say("export %q matched no file in the workspace", b.contract.Export[i])
		}
	}
}

// explainSkip says why a path was left out, and whether a result was lost by it.
func (b *Sandbox) explainSkip(skip wire.Skip) (why string, lost bool) {
	switch skip {
	case wire.Link:
		return "it is a symbolic link; export what it points to", false
	case wire.Special:
		return "it is not a regular file", false
	case wire.Lent:
		return "it is an input", false
	case wire.Repository:
		return "git on the host would run commands from it", false
	case wire.TooDeep:
		return fmt.Sprintf("folders may nest %d deep; pack it into an archive", export.MaxDepth), true
	case wire.TooLarge:
		return fmt.Sprintf("the exports together would be larger than the disk limit of %s", b.contract.Limits.Disk), true
	case wire.TooMany:
		return fmt.Sprintf("more than %d files matched; pack them into an archive", export.MaxEntries), true
	default:
		return "it could not be read", true
	}
}
