package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/snapshot"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// The bounds on a sandbox's metadata.
const (
	mostMetadata     = 256
	maxMetadataBytes = 64 << 10
)

// idLength is that of a sandbox's id, in lower-case letters and digits. It cannot be
// guessed, since on loopback it is all that a request to a port needs.
const idLength = 26

func newID() string { return strings.ToLower(rand.Text()[:idLength]) }

// IsID reports whether text has the form of a sandbox's id.
func IsID(text string) bool {
	return len(text) == idLength && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789") == ""
}

// The ports by which E2B's clients ask for commands and files, and for the interpreter.
const (
	CommandPort     = 49983
	InterpreterPort = 49999
)

// An Order asks for a sandbox. That of one that is paused is stored.
type Order struct {
	// Template is the tenant's own template or snapshot, or else the operator's template or an image.
	Template string `json:"template"`
	// Tier, if set, must agree with a template that names one.
	Tier     contract.Tier     `json:"tier"`
	Timeout  time.Duration     `json:"timeout"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Env      map[string]string `json:"-"`
	Network  Network           `json:"network"`
	Inbound  Inbound           `json:"inbound"`
	Volumes  []VolumeMount     `json:"volumes,omitempty"`
	// Operations are on top of the template's, and Subject is on whose behalf they all are.
	Operations []string `json:"operations,omitempty"`
	Subject    string   `json:"subject,omitempty"`
	// Line and Family are those of a [broker.Mandate]. Every sandbox comes to have a family.
	Line   string `json:"line,omitempty"`
	Family string `json:"family,omitempty"`
	// FilesOnly leaves out the memory of a snapshot.
	FilesOnly bool `json:"-"`
	// Movable is set by a caller who can send it to another replica, if this one is full.
	Movable bool `json:"-"`
	// AutoPause pauses it at its deadline, with only its files if AutoPauseFiles is set. AutoResume wakes it for a request.
	AutoPause      bool `json:"auto_pause,omitempty"`
	AutoPauseFiles bool `json:"auto_pause_files,omitempty"`
	AutoResume     bool `json:"auto_resume,omitempty"`
}

// Inbound says how requests reach a sandbox's ports.
type Inbound struct {
	// Private demands the traffic token on loopback too.
	Private bool `json:"private,omitempty"`
	// Host, if set, replaces the request's. ${PORT} stands for the port.
	Host     string   `json:"host,omitempty"`
	TLSPorts []uint16 `json:"tls_ports,omitempty"`
}

func (o *Order) check() error {
	size := 0
	for key, value := range o.Metadata {
		size += len(key) + len(value)
	}
	if len(o.Metadata) > mostMetadata || size > maxMetadataBytes {
		return refuse(Malformed, "metadata may have %d keys and %d KiB: keep the rest elsewhere", mostMetadata, maxMetadataBytes>>10)
	}
	if err := supervisor.CheckTemplate(contract.Contract{Tier: o.Tier, Env: o.Env, Operation: o.Operations, Subject: o.Subject}); err != nil {
		return &Refusal{Malformed, err}
	}
	return nil
}

// Create makes a sandbox for a tenant, once there is room for it.
func (f *Fleet) Create(ctx context.Context, tenant string, order Order) (*Sandbox, error) {
	if err := order.check(); err != nil {
		return nil, err
	}
	t := f.tenant(tenant)
	b := &Sandbox{
		Order: order, Tenant: tenant, AccessToken: rand.Text(), TrafficToken: rand.Text(),
		fleet: f, owner: t, lineage: lineage{Template: order.Template}, env: order.Env, network: order.Network,
	}
	b.Env, ctx = nil, movable(ctx, order.Movable)
	k, done, err := f.use(ctx, t, order.Template)
	defer done()
	if err != nil {
		return nil, err
	}
	if k == nil {
		b.Template = "" // it is known by the name that the operator gave it
		err = b.start(ctx, nil, order.Timeout)
	} else {
		err = b.startFrom(ctx, k)
	}
	if err != nil {
		return nil, err
	}
	return b, nil
}

// startFrom starts from one of the tenant's own snapshots or builds.
func (b *Sandbox) startFrom(ctx context.Context, k *kept) error {
	if k.Err != nil {
		return &Refusal{Unenforceable, k.Err}
	}
	b.fleet.touch(ctx, k)
	env := map[string]string{}
	maps.Copy(env, k.Env)
	maps.Copy(env, b.env)
	b.lineage, b.env = k.Lineage, env
	b.Template, _ = splitName(b.Tenant, b.Template)
	from := &supervisor.Restoring{From: k.Snapshot, Memory: !b.FilesOnly}
	if k.Kind != OfBuild {
		// A caller who names a run id says which work this is.
		if audit.CallerOf(ctx).Run == "" {
			b.Family = k.Family
		}
		return withoutMemory(b.start(ctx, from, b.Timeout), "create the sandbox with the metadata hotcell.memory set to false")
	}
	// A build's memory only saves time.
	if k.Memory != nil && from.Memory && cmp.Or(b.Tier, k.Tier) == k.Tier {
		if err := b.start(ctx, from, b.Timeout); !errors.Is(err, snapshot.ErrStale) && !errors.Is(err, snapshot.ErrBound) {
			return err
		}
	}
	if err := b.start(ctx, nil, max(b.Timeout, readyInCreate)); err != nil {
		return err
	}
	session, err := b.running()
	if err == nil {
		err = b.lineage.bringUp(ctx, session, readyInCreate, func(supervisor.Event) {})
	}
	if err != nil {
		b.end(receipt.Canceled, "its template did not become ready")
		return refuse(Unenforceable, "the template %s did not become ready: %w", b.Template, err)
	}
	return b.SetTimeout(b.Timeout)
}
