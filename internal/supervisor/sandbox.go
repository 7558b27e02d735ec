package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/broker"
	"github.com/hotcell-sandbox/hotcell/internal/egress"
	"github.com/hotcell-sandbox/hotcell/internal/export"
	"github.com/hotcell-sandbox/hotcell/internal/guest"
	"github.com/hotcell-sandbox/hotcell/internal/image"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// A Sandbox serves one run and is destroyed. It has one owner: its methods are
// not called concurrently.
type Sandbox struct {
	contract contract.Contract
	traits   tier.Traits
	plan     *tier.Plan
	state    *state.Dir
	results  Results
	wall     tier.Wall
	agent    *guest.Client
	gateway  *egress.Gateway
	holder   *broker.Holder
	claim    *state.Claim
	out      *export.Folder
	output   *output
	meters   meters
	forked   forked
	// saved is set from a restore with memory until the session begins. agentSum is then the
	// digest of its agent, if that is another hotcell's.
	saved    *savedSession
	agentSum string
	// runtime is all that its memory depends on, on a tier that saves that.
	runtime string
	// made is set for a step of a build.
	made map[string]image.Entry
	// held is what must stay until the end: a cached image or checkout, the patch.
	held []io.Closer

	// hashed is closed once inputs and unhashed are set.
	hashed      chan struct{}
	stopHashing context.CancelFunc
	inputs      []receipt.File
	unhashed    error

	warden *warden
	hold   *hold
	// trail records nothing until a caller has the sandbox.
	trail   audit.Trail
	sums    tallies
	denials audit.Sieve
	// announced is when a one-shot run's command was recorded, and reason why a session ended.
	announced time.Time
	reason    string

	receipt receipt.Receipt
	// lost is why the agent can no longer be used, if it cannot.
	lost error
	// cut is set if it ended as it stood, with no exports and no patch.
	cut bool
	// told counts the messages that Messages has returned.
	told int
	// hurriedBy is set by [Sandbox.Hurry].
	hurriedBy Interrupted
}

// ID returns that of the sandbox's receipt.
func (b *Sandbox) ID() string { return b.plan.ID }

// Messages returns what hotcell has had to say since the last call, a line each.
// They may quote the sandbox.
func (b *Sandbox) Messages() []string {
	fresh := b.receipt.Messages[b.told:]
	b.told = len(b.receipt.Messages)
	return fresh
}

func (b *Sandbox) say(format string, args ...any) {
	b.receipt.Messages = append(b.receipt.Messages, fmt.Sprintf(format, args...))
}

// fallShort reports that hotcell did not deliver all that the run produced. A
// command's success then no longer shows as exit code 0.
func (b *Sandbox) fallShort(format string, args ...any) {
	if b.say(format, args...); b.receipt.ExitCode == 0 {
		b.receipt.ExitCode = receipt.ExitFailure
	}
}

// end sets the outcome. The first cause stands.
func (b *Sandbox) end(outcome receipt.Outcome, code int) {
	if b.receipt.Outcome == "" {
		b.receipt.Outcome, b.receipt.ExitCode = outcome, code
	}
}

func (b *Sandbox) enter(s receipt.State) {
	if !b.entered(s) {
		b.receipt.Lifecycle = append(b.receipt.Lifecycle, receipt.Step{State: s, Time: time.Now().UTC()})
		b.trail.Record(audit.Event{Kind: audit.KindLifecycle, Action: string(s)})
	}
}

func (b *Sandbox) entered(s receipt.State) bool {
	return slices.ContainsFunc(b.receipt.Lifecycle, func(step receipt.Step) bool { return step.State == s })
}

// InputsUnchanged is the assumption of every run that has an input.
const InputsUnchanged = "no process of the host changed an input during the run"

// describe fills in the part of the receipt that is known before the run.
func (b *Sandbox) describe(facts *tier.Facts, version string) {
	r := &b.receipt
	r.Tier, r.Contract, r.Mounts = b.contract.Tier, b.contract, facts.Mounts
	r.Trusted = append([]receipt.Component{{Name: "hotcell", Version: version}}, facts.Trusted...)
	r.Assumptions = slices.Clone(facts.Assumptions)
	if facts.ImageDigest != "" {
		r.Image.Pinned, r.Image.Digest = true, facts.ImageDigest
	}
	if r.Image.Name == contract.HostImage {
		r.Assumptions = append(r.Assumptions, "the host image is not pinned by digest: it is what the host's system folders held at the time")
	}
	if b.contract.Workspace != "" {
		r.Assumptions = append(r.Assumptions, "no process of the host changed the workspace's folder during the run")
	}
	if len(b.contract.Network.Allow) > 0 {
		r.Assumptions = append(r.Assumptions, "whatever a rule allows can be sent anything that the sandbox has, and used with any secret that is bound to it")
	}
	if len(b.contract.Operation) > 0 {
		r.Assumptions = append(r.Assumptions, "each operation's provider does only what is declared, and says truly whether a write has happened")
	}
	if r.Restored != nil && r.Restored.Memory {
		r.Assumptions = append(r.Assumptions, "the processes that were restored share their address layout, hash seeds and own generators with every other copy of the snapshot")
	}
	if len(b.plan.Inputs) > 0 {
		r.Assumptions = append(r.Assumptions, InputsUnchanged)
	}
	// Lists are never null in a receipt.
	r.Inputs, r.Exports, r.Messages = []receipt.File{}, []receipt.File{}, append([]string{}, r.Messages...)
}

// hashInputs starts to hash the inputs, alongside the run.
func (b *Sandbox) hashInputs() {
	ctx, cancel := context.WithCancel(context.Background())
	b.hashed, b.stopHashing = make(chan struct{}), cancel
	go func() {
		defer close(b.hashed)
		for _, in := range b.plan.Inputs {
			file := receipt.File{Path: strings.TrimPrefix(in.Path, b.plan.Image.Dir+"/"), Source: in.Source, Folder: in.Folder}
			if size, sum, err := in.Hash(ctx); err == nil {
				file.Size, file.SHA256 = size, sum
			} else if b.unhashed == nil {
				b.unhashed = fmt.Errorf("the receipt has no hash of input %q: %w", in.Source, err)
			}
			b.inputs = append(b.inputs, file)
		}
	}()
}

// inputNames returns the inputs that lie in the working directory, relative to it.
func (b *Sandbox) inputNames() (names []string) {
	for _, in := range b.plan.Inputs {
		if name, ok := strings.CutPrefix(in.Path, b.plan.Image.Dir+"/"); ok {
			names = append(names, name)
		}
	}
	return names
}

func (b *Sandbox) letGo() {
	for _, held := range b.held {
		_ = held.Close() // none holds what is still to be written
	}
	b.held = nil
}

// Discard is in place of [Sandbox.Collect], for a sandbox that will not be used.
func (b *Sandbox) Discard() error {
	b.leave()
	defer b.letGo()
	b.stopHashing()
	b.agent.Close()
	b.holder.Close(0)
	b.gateway.Close()
	return b.discard()
}

// discard undoes a provisioning that failed. Nothing ran, so there is no receipt.
func (b *Sandbox) discard() error {
	err := b.wall.Destroy()
	switch {
	case b.claim == nil:
		return err
	case err != nil:
		return errors.Join(err, b.claim.Abandon())
	default:
		return b.claim.Release()
	}
}

func (b *Sandbox) withLastWords(err error) string {
	if words := b.wall.LastWords(); words != "" {
		return fmt.Sprintf("%v (it said %q)", err, words)
	}
	return err.Error()
}
