//go:build linux

package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/admission"
	"github.com/hotcell-sandbox/hotcell/internal/build"
	"github.com/hotcell-sandbox/hotcell/internal/image/registry"
	"github.com/hotcell-sandbox/hotcell/internal/image/store"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// defaultImage is the base that E2B's SDKs name for a template that names none.
const defaultImage = "e2bdev/base"

func (s *BuildSpec) check() error {
	const maxCommand = 96 << 10
	switch {
	case (s.FromImage == "") == (s.FromTemplate == ""):
		return refuse(Malformed, "a build starts from an image or from a template: name one")
	case len(s.Start) > maxCommand || len(s.Ready) > maxCommand || strings.Contains(s.Start+s.Ready, "\x00"):
		return refuse(Malformed, "a start or ready command may have %d KiB, and no NUL: put it in a script", maxCommand>>10)
	}
	if err := (&build.Recipe{Steps: s.Steps}).Check(); err != nil {
		return &Refusal{Malformed, err}
	}
	return nil
}

// baseOf returns what a build starts from, with the build's own settings, if the tenant may have that.
func (f *Fleet) baseOf(ctx context.Context, t *tenant, spec *BuildSpec) (lineage, error) {
	config, from := f.Config(), lineage{Template: cmp.Or(spec.FromImage, spec.FromTemplate)}
	_, _, offered := config.Offer.template(from.Template)
	k, done, err := f.use(ctx, t, spec.FromTemplate)
	switch done(); {
	case err != nil:
		return from, err
	case k != nil && k.Kind != OfBuild:
		return from, refuse(Unenforceable, "%.100q is a snapshot, and a build starts from an image: build on its template", spec.FromTemplate)
	case k != nil:
		from = k.Lineage
	case !offered && strings.TrimSuffix(spec.FromImage, ":latest") == defaultImage:
		from.Template = Base
	case !offered && spec.FromImage != "":
		return from, &Refusal{NotOffered, notOffered(fmt.Sprintf("the image %.100q", spec.FromImage), "--offer-image")}
	}
	if from.CPUs, from.Memory = cmp.Or(spec.CPUs, from.CPUs), cmp.Or(spec.Memory, from.Memory); spec.Start != "" || spec.Ready != "" {
		from.Start, from.Ready = spec.Start, spec.Ready
	}
	of, c, _, err := config.shape(t.name, from, "", nil)
	if from.Template = of.Template; err == nil && cmp.Or(c.Image, contract.HostImage) == contract.HostImage {
		err = refuse(Unenforceable, "%s is the host image, and a build needs one that is pinned: start from an image such as python:3.12, or have the operator map one with --template %[1]s=IMAGE", of.Template)
	}
	return from, err
}

type buildLog func(step, level, text string)

// build returns a template that is in the catalog, and has no name yet.
func (f *Fleet) build(ctx context.Context, t *tenant, spec *BuildSpec, from lineage, log buildLog) (*kept, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	free, least := f.freeDisk()
	largest := max(free-least, 1)
	images, err := f.openImages(t.name, min(largest, cmp.Or(max(f.Config().Policies.Of(t.name).Storage, 0), largest)))
	var base *store.Image
	if err == nil {
		base, err = f.fetchBase(ctx, t, images, spec, from)
	}
	if err != nil {
		return nil, &build.StepError{Step: build.Step{Type: "FROM", Args: []string{from.Template}}, Err: err}
	}
	defer base.Close()
	var last *supervisor.Session
	f.evictIfShort(t)
	// A layer is on disk twice.
	roomForStep := func() int64 { return min(max(f.storageLeft(t)/2, 1), build.DefaultMaxBytes) }
	builder := &build.Builder{
		Images: images, Scope: from.Template, MaxBytes: roomForStep(),
		Files: func(hash string) (io.ReadCloser, error) { return f.openUpload(t.name, hash) },
		Open: func(ctx context.Context, image string, user contract.User) (session *supervisor.Session, err error) {
			on := from
			on.Built = image
			_, last, err = f.openForBuild(ctx, t, on, &buildStep{layered: true, user: user})
			return last, err
		},
	}
	reached := -1
	builder.Log = func(step int, level, line string) {
		// Each step adds to the tenant's storage, and to the host's.
		if step != reached {
			reached, last = step, nil
			t.storage.forget()
			if err := cmp.Or(f.checkStorage(t), f.Health()); err != nil {
				cancel(err)
			}
			builder.MaxBytes = roomForStep()
		}
		log(stepName(step), level, line)
	}
	recipe := &build.Recipe{Steps: spec.Steps, Force: spec.Force}
	if from.Built == "" && base.User == "" {
		recipe.User = string(contract.Unprivileged)
	}
	built, err := builder.Run(ctx, base, recipe)
	if err != nil {
		logDenials(last, func(text string) { log(stepName(reached), "warn", text) })
		return nil, err
	}
	defer built.Close()
	from.Built = built.Name
	t.storage.forget()
	return f.finish(ctx, t, from, log)
}

func (f *Fleet) fetchBase(ctx context.Context, t *tenant, own *store.Store, spec *BuildSpec, from lineage) (*store.Image, error) {
	_, c, _, err := f.Config().shape(t.name, from, "", nil)
	switch {
	case err != nil:
		return nil, err
	case from.Built != "":
		if err := f.fetchBuilt(ctx, t, from.Built); err != nil {
			return nil, err
		}
		return own.Get(ctx, from.Built)
	case spec.Login != nil && c.Image == spec.FromImage:
		return own.PullAs(ctx, c.Image, &registry.Login{Username: spec.Login.Username, Password: spec.Login.Password})
	}
	shared, err := f.supervisor.Images()
	if err != nil {
		return nil, err
	} else if spec.Force && shared.Pulled(c.Image) {
		// Other tenants' snapshots rest on what the name means there.
		return own.PullAs(ctx, c.Image, nil)
	}
	return shared.Get(ctx, c.Image)
}

func logDenials(session *supervisor.Session, log func(string)) {
	if session == nil {
		return
	}
	for _, e := range session.Log() {
		if strings.HasPrefix(e.Message, "denied ") {
			log(e.Message + ": a build can reach what the server offers, with --internet, --offer-host or the tenant's network")
		}
	}
}

// openForBuild starts one of a build's sandboxes, with all that the server offers and the tenant's policy lets it reach.
func (f *Fleet) openForBuild(ctx context.Context, t *tenant, on lineage, step *buildStep) (*Sandbox, *supervisor.Session, error) {
	config := f.Config()
	b := &Sandbox{Tenant: t.name, AccessToken: rand.Text(), TrafficToken: rand.Text(), fleet: f, owner: t, lineage: on, building: step}
	policy, reach := config.Policies.Of(t.name), config.reach(t.name)
	hosts := slices.Clone(reach.Names)
	for _, private := range reach.Private {
		hosts = append(hosts, private.String())
	}
	for _, target := range policy.Network {
		if target.Preset == "" && target.Range.IsValid() {
			hosts = append(hosts, target.Range.String())
		} else if target.Preset == "" {
			hosts = append(hosts, map[bool]string{true: "*."}[target.Wildcard]+target.Name)
		}
	}
	slices.Sort(hosts)
	b.network.Allow = slices.DeleteFunc(slices.Compact(hosts), func(host string) bool {
		_, err := f.grant(config, t.name, config.Tier, &Network{Allow: []string{host}})
		return err != nil
	})
	// Not for the last, whose memory would keep the ports of the host's mirrors.
	for _, preset := range config.Offer.Presets {
		if step.layered && policy.lists(contract.Target{Preset: preset}) {
			step.rules = append(step.rules, contract.Rule{Host: "preset:" + preset})
		}
	}
	// A build can wait for longer than a create.
	for err := b.start(ctx, nil, buildPatience); err != nil; err = b.start(ctx, nil, buildPatience) {
		if !errors.Is(err, admission.ErrFull) {
			return nil, nil, err
		}
		time.Sleep(time.Second)
	}
	session, err := b.running()
	return b, session, err
}

// finish starts the template, and keeps it once it is ready: with its memory, on a tier that saves that.
func (f *Fleet) finish(ctx context.Context, t *tenant, built lineage, log buildLog) (*kept, error) {
	say := func(text string) { log("finalize", build.Info, text) }
	b, session, err := f.openForBuild(ctx, t, built, new(buildStep))
	if err != nil {
		return nil, err
	}
	defer b.end(receipt.Canceled, build.Ended)
	defer context.AfterFunc(ctx, b.Kill)()
	_, c, _, unshaped := f.Config().shape(t.name, built, b.Tier, nil)
	memory, patience, began := session.Traits().SavesMemory && !isLent(&c), readyInCreate, time.Now()
	if memory {
		patience = readyInBuild
	}
	err = built.bringUp(ctx, session, patience, func(e supervisor.Event) {
		for line := range strings.Lines(string(e.Data)) {
			say(strings.TrimRight(line, "\r\n"))
		}
	})
	if took := time.Since(began); err == nil && !memory && took > 2*time.Second {
		log("finalize", "warn", fmt.Sprintf("no memory is saved here, so each sandbox will take these %.0f s to become ready: give setStartCmd a quicker ready command, or use the gvisor tier", took.Seconds()))
	}
	if err = cmp.Or(err, unshaped); err == nil && memory && len(c.Preload) > 0 {
		err = session.Interpreter().Warm(ctx, c.Preload)
	}
	if err != nil {
		logDenials(session, func(text string) { log("finalize", "warn", text) })
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	var k *kept
	if r := (record{Kind: OfBuild, Named: true, Lineage: built}); memory {
		k, err = b.save(ctx, r, supervisor.Saving{Memory: true, Pause: func() error { return nil }})
		session.Retire()
	} else if k, err = f.draft(t, r); err == nil {
		k.Tier, k.Policy.Limits = b.Tier, b.Limits()
	}
	if err != nil {
		return nil, err
	} else if err := f.keep(t, k); err != nil {
		f.dropAll(t, []*kept{k})
		return nil, err
	}
	say(map[bool]string{true: "ready, and saved with its memory", false: "ready"}[memory])
	return k, nil
}
