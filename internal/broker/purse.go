package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/egress/secret"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// rest keeps a sandbox from running a command that fails as fast as it can ask.
const rest = 2 * time.Second

// A purse holds the credential of one grant, or of one act of a person's. That is a fixed
// value, or else a lease, which it has made when one is first needed and again as each runs out.
type purse struct {
	broker *Broker
	name   string
	source contract.Secret
	fixed  secret.Value
	// What a lease is for.
	actor actor
	grant string
	terms receipt.Terms

	// turn is held for an issue, and for the fields that follow.
	turn     sync.Mutex
	closed   bool
	failure  error
	failedAt time.Time

	mu sync.Mutex
	// leases has the newest last.
	leases []lent
}

type lent struct {
	id    string
	value secret.Value
	// Neither is set without a ttl.
	renew, expires time.Time
}

func isPast(t time.Time) bool { return !t.IsZero() && time.Now().After(t) }

// get returns the credential, and the id of its lease if it has one. may comes before an issue.
func (p *purse) get(ctx context.Context, may func() error) (secret.Value, string, error) {
	if p.source.Issue == nil {
		return p.fixed, "", nil
	}
	p.turn.Lock()
	defer p.turn.Unlock()
	if all := p.recent(); len(all) > 0 && !isPast(all[len(all)-1].renew) {
		return all[len(all)-1].value, all[len(all)-1].id, nil
	} else if err := may(); err != nil {
		return secret.Value{}, "", err
	} else if p.closed {
		return secret.Value{}, "", refuse(http.StatusForbidden, "the grant is closed")
	} else if time.Since(p.failedAt) < rest {
		return secret.Value{}, "", p.failure
	}
	// An issue that is cut short leaves a credential that nobody can revoke.
	l, err := p.issue(context.WithoutCancel(ctx))
	if err != nil {
		p.failure, p.failedAt = refuse(http.StatusBadGateway, "there is no credential %s just now: %v", p.name, err), time.Now()
		return secret.Value{}, "", p.failure
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leases = append(p.leases, l)
	return l.value, l.id, nil
}

// recent forgets a lease only once its expiry has had time to be recorded.
func (p *purse) recent() []lent {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leases = slices.DeleteFunc(p.leases, func(l lent) bool { return !l.expires.IsZero() && time.Since(l.expires) > overdue })
	return slices.Clone(p.leases)
}

// values returns all that a reply must not show.
func (p *purse) values() (all []string) {
	if fixed := p.fixed.Reveal(); fixed != "" {
		return []string{fixed}
	}
	for _, l := range p.recent() {
		all = append(all, l.value.Reveal())
	}
	return all
}

var errLedger = errors.New("the ledger cannot be written")

func (p *purse) issue(ctx context.Context) (lent, error) {
	b, l, revoke := p.broker, lent{id: idOf(rand.Text())}, slices.Clone(p.source.Revoke)
	// Another process may have to run it, from another folder.
	program, err := exec.LookPath(revoke[0])
	if err != nil {
		return l, errors.New("its revoke command is missing, or cannot be run")
	}
	revoke[0], _ = filepath.Abs(program) // it has just been found
	dir, _ := os.Getwd()                 // one that is gone is of no use
	self, err := b.Peers.Self()
	if err == nil {
		_, err = change(ctx, b, l.id, func(r *Lease) error {
			r.by(p.actor)
			r.become(receipt.Pending, "")
			r.Name, r.Grant, r.news.Action = p.name, p.grant, "requested"
			r.private = Private{Owner: self, Due: time.Now().Add(overdue), Group: p.grant}
			return nil
		})
	}
	if err != nil {
		return l, errLedger
	}
	began := time.Now()
	made, failure := secret.Issue(ctx, p.source.Issue, p.environment())
	if l.value = made.Value; made.TTL > 0 {
		// The provider's clock for it began at some time between then and now.
		l.renew, l.expires = began.Add(made.TTL-min(made.TTL/5, time.Minute)), time.Now().UTC().Add(made.TTL)
	}
	if made.Handle == "" {
		state := receipt.NotDone
		if errors.Is(failure, secret.ErrUncertain) {
			state = receipt.Unknown
		}
		_, _ = change(ctx, b, l.id, func(r *Lease) error { // if this fails, it becomes unknown
			r.become(state, failure.Error())
			return nil
		})
		return l, failure
	}
	sealed, err := b.Ledger.Seal(ctx, p.actor.tenant, l.id, revocation{revoke, dir, made.Handle})
	if err == nil {
		_, err = change(ctx, b, l.id, func(r *Lease) error {
			r.become(receipt.Active, "")
			r.Expires, r.private.Due, r.private.Owner, r.private.Sealed, r.news.Action = l.expires, l.expires, self, sealed, "issued"
			return nil
		})
	}
	if err != nil {
		secret.Revoke(ctx, revoke, dir, made.Handle) // this is the only chance
		return l, errLedger
	} else if failure != nil {
		b.giveUp(ctx, l.id)
	}
	return l, failure
}

func (p *purse) environment() []string {
	ttl := ""
	if !p.terms.Expires.IsZero() {
		ttl = fmt.Sprint(max(int64(math.Ceil(time.Until(p.terms.Expires).Seconds())), 1))
	}
	return []string{
		"HOTCELL_TENANT=" + p.actor.tenant, "HOTCELL_SANDBOX=" + p.actor.sandbox,
		"HOTCELL_SUBJECT=" + p.terms.Subject, "HOTCELL_AUDIENCE=" + p.terms.Audience, "HOTCELL_TTL=" + ttl,
	}
}

// close tries once to revoke its leases. What fails is on record, and is tried again.
func (p *purse) close(ctx context.Context) {
	p.turn.Lock()
	defer p.turn.Unlock()
	p.closed = true
	for _, l := range p.recent() {
		p.broker.giveUp(ctx, l.id)
	}
}
