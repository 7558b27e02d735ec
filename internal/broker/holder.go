package broker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/time/rate"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/broker/operation"
	"github.com/hotcell-sandbox/hotcell/internal/egress/secret"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

const (
	// maxListed bounds each list of a receipt.
	maxListed = 10_000
	// mostHeld bounds the grants of one sandbox, whose caller can keep naming stored secrets.
	mostHeld = 2000
	// recordSize is about that of a record and its events, which count toward a tenant's pace.
	recordSize = 1 << 10
)

var errEnded = errors.New("the sandbox ended before a reply came")

// A Mandate says for whom a sandbox acts.
type Mandate struct {
	// Trail has its tenant and its id.
	Trail audit.Trail
	// Line, if set, names a series of sandboxes that have one set of grants, each in its turn.
	Line string
	// Family is what it has in common with its snapshots' copies. Among them, a write with no key
	// is made once. The default is the trail's run id.
	Family string
}

// A Holder has the grants of one sandbox, and makes its calls. Until [Holder.Issue] it refuses all.
// It is safe for concurrent use.
type Holder struct {
	open         func() (*Broker, error)
	catalog      operation.Catalog
	receipt      string
	denials      audit.Sieve
	pace, intake *rate.Limiter
	// slots holds a token for each call, and checking one for that whose arguments are being checked.
	slots, checking chan struct{}
	// ctx ends with the sandbox's authority.
	ctx  context.Context
	stop context.CancelCauseFunc

	// issuing is held to add grants. What follows it is set once, before any is used.
	issuing sync.Mutex
	mandate Mandate
	terms   receipt.Terms

	mu    sync.Mutex
	holds map[string]*hold
	// calls counts those under way. None begins once closing is set.
	calls   sync.WaitGroup
	closing bool
	effects tally
}

// NewHolder returns the one of a run. It calls open only once there is a grant to issue.
func NewHolder(open func() (*Broker, error), catalog operation.Catalog, receiptID string) *Holder {
	h := &Holder{open: open, catalog: catalog, receipt: receiptID, pace: rate.NewLimiter(MaxRate, maxBurst), holds: map[string]*hold{}}
	h.intake = rate.NewLimiter(maxIntake, maxIntake)
	h.slots, h.checking = make(chan struct{}, MaxCalls), make(chan struct{}, 1)
	h.ctx, h.stop = context.WithCancelCause(context.Background())
	return h
}

// Issue grants a contract's operations, and the secrets of its rules. After an error, call [Holder.Close].
func (h *Holder) Issue(ctx context.Context, c *contract.Contract, m Mandate) (err error) {
	if err := h.catalog.Check(c.Operation, c.Subject); err != nil {
		return err
	}
	h.issuing.Lock()
	defer h.issuing.Unlock()
	h.mandate, h.terms = m, receipt.Terms{Subject: c.Subject}
	audiences := map[string][]string{}
	for _, rule := range c.Network.Allow {
		if rule.Secret != "" {
			audiences[rule.Secret] = append(audiences[rule.Secret], rule.Host)
		}
	}
	// A session's caller may name stored secrets later. Nothing else needs the hash.
	if len(audiences)+len(c.Operation) > 0 || c.Command == nil {
		h.terms.ContractSHA256 = hashOf(*c)
	}
	for _, name := range slices.Sorted(maps.Keys(audiences)) {
		if err := h.add(ctx, name, audiences[name], c.Grant[name], nil, &purse{name: name, source: c.Secret[name]}); err != nil {
			return err
		}
	}
	loaded := map[string]secret.Value{}
	for _, name := range c.Operation {
		o := h.catalog[name]
		if _, has := loaded[o.Secret]; !has && o.Secret != "" {
			if loaded[o.Secret], err = secret.Load(ctx, o.Secret, o.Source); err != nil {
				return err
			}
		}
		most := contract.Grant{Lifetime: tighter(o.Most.Lifetime, c.Grant[name].Lifetime), Uses: tighter(o.Most.Uses, c.Grant[name].Uses)}
		if err := h.add(ctx, name, []string{o.Audience()}, most, o, &purse{name: o.Secret, source: o.Source, fixed: loaded[o.Secret]}); err != nil {
			return err
		}
	}
	return nil
}

// hashOf leaves out the limits, which a resume lowers by what has been used.
func hashOf(c contract.Contract) string {
	c.Limits = contract.Limits{}
	text, _ := json.Marshal(c) // it always encodes
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// IssueStored grants secrets whose values the gateway has, each for its hosts.
func (h *Holder) IssueStored(ctx context.Context, audiences map[string][]string) error {
	h.issuing.Lock()
	defer h.issuing.Unlock()
	for _, name := range slices.Sorted(maps.Keys(audiences)) {
		if err := h.add(ctx, name, audiences[name], contract.Grant{}, nil, &purse{name: name}); err != nil {
			return err
		}
	}
	return nil
}

func (h *Holder) add(ctx context.Context, name string, hosts []string, most contract.Grant, o *operation.Operation, p *purse) error {
	b, err := h.open()
	if err != nil {
		return err
	}
	trail := &h.mandate.Trail
	g := &hold{broker: b, id: idOf("grant", trail.Tenant, cmp.Or(h.mandate.Line, trail.Sandbox), name), name: name, terms: h.terms, operation: o, purse: p}
	g.actor = actor{tenant: trail.Tenant, sandbox: trail.Sandbox, receipt: h.receipt, runID: trail.Run}
	g.terms.Audience = strings.Join(slices.Compact(slices.Sorted(slices.Values(hosts))), " ")
	g.lookups = rate.NewLimiter(lookupRate, lookupBurst)
	p.broker, p.actor, p.grant = b, g.actor, g.id
	had := h.held(name)
	switch {
	case h.ctx.Err() != nil:
		return errors.New("the sandbox has ended")
	case had != nil && had.terms == g.terms && had.ctx.Err() == nil:
		return nil
	case had != nil:
		had.cancel()
		had.released()
	case len(h.all()) >= mostHeld:
		return fmt.Errorf("a sandbox may be granted %d secrets and operations: make a new one", mostHeld)
	}
	if err := g.issue(ctx, most); err != nil {
		return fmt.Errorf("cannot record the grant of %s: %w", name, err)
	}
	if context.AfterFunc(h.ctx, g.cancel); trail.Log != nil {
		trail.Log.Charge(trail.Tenant, recordSize)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.holds[name] = g
	return nil
}

func (h *Holder) held(name string) *hold {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.holds[name]
}

func (h *Holder) all() []*hold {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.SortedFunc(maps.Values(h.holds), func(a, b *hold) int { return cmp.Compare(a.name, b.name) })
}

// Use takes one use of a secret's grant, and returns its value if that is leased. Until done is
// called, the end of the grant calls interrupt. An error is a [Refusal].
func (h *Holder) Use(ctx context.Context, name string, interrupt func()) (_ secret.Value, done func(), _ error) {
	g := h.held(name)
	if g == nil || g.operation != nil {
		return secret.Value{}, nil, refuse(http.StatusForbidden, "the sandbox has no grant of %.128s", name)
	}
	value, err := h.use(ctx, g)
	if err != nil {
		return secret.Value{}, nil, h.deny(g, err)
	}
	leave, unhook := g.broker.enter(), context.AfterFunc(g.ctx, interrupt)
	return value, func() { unhook(); leave() }, nil
}

// use takes one of a grant's, and returns its credential.
func (h *Holder) use(ctx context.Context, g *hold) (secret.Value, error) {
	value, err := h.lend(ctx, g, g.spend)
	if err == nil {
		h.recordUse(g)
	}
	return value, err
}

func (h *Holder) recordUse(g *hold) {
	h.mandate.Trail.Record(audit.Event{Kind: audit.KindGrant, Action: "used", Subject: g.id, Name: g.name})
}

// lend returns a grant's credential, if may then allows that. A failure to make a lease so costs no use.
func (h *Holder) lend(ctx context.Context, g *hold, may func(context.Context) error) (secret.Value, error) {
	value, lease, err := g.purse.get(ctx, func() error { return g.check(ctx) })
	if err == nil {
		err = may(ctx)
	}
	if err == nil && lease != "" {
		h.mandate.Trail.Record(audit.Event{Kind: audit.KindLease, Action: "used", Subject: lease, Name: g.purse.name})
	}
	return value, err
}

// deny records a refusal, and returns it as the sandbox may see it.
func (h *Holder) deny(g *hold, err error) *Refusal {
	refusal, ok := errors.AsType[*Refusal](err)
	if !ok {
		refusal = &Refusal{http.StatusServiceUnavailable, "nothing was sent, since it could not be recorded: try again later"}
	}
	h.denials.Record(h.mandate.Trail, audit.Event{Kind: audit.KindGrant, Action: "denied", Subject: g.id, Name: g.name, Reason: refusal.Reason})
	return refusal
}

// Leased returns the values that the gateway may have been lent, for it to mask.
func (h *Holder) Leased() (values []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, g := range h.holds {
		if g.operation == nil && g.purse.source.Issue != nil {
			values = append(values, g.purse.values()...)
		}
	}
	return values
}

// Secrets names the credentials of its operations.
func (h *Holder) Secrets() (names []string) {
	for _, g := range h.all() {
		if g.operation != nil && g.purse.name != "" {
			names = append(names, g.purse.name)
		}
	}
	return names
}
