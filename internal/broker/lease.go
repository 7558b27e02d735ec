package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/egress/secret"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

const (
	// The wait after a failed revocation doubles from the first of these to the second.
	firstRetry, lastRetry = time.Second, 10 * time.Minute
	// mostRevoking bounds the commands that run at once for one purpose.
	mostRevoking = 16
)

// A Lease is a credential that a provider has made for one grant.
type Lease struct {
	Entry
	// Grant is empty for one that served a reconciliation or a compensation.
	Grant string `json:"grant,omitempty"`
	// Expires is when the provider said that it ends by itself, if it said.
	Expires time.Time `json:"expires,omitzero"`
	// Attempts counts those to revoke it. The answer to the last is its reason.
	Attempts int `json:"attempts"`
}

func (*Lease) kind() audit.Kind { return audit.KindLease }

func (*Lease) states() []receipt.Standing {
	return []receipt.Standing{
		receipt.Pending, receipt.NotDone, receipt.Unknown, receipt.Active, receipt.Revoking, receipt.Unrevoked,
		receipt.Revoked, receipt.Expired, receipt.Resolved,
	}
}

func (l *Lease) abandon() {
	if l.State == receipt.Pending {
		l.become(receipt.Unknown, "hotcell did not see how its issue ended, so "+secret.ErrUncertain.Error())
	} else {
		l.become(receipt.Unrevoked, "hotcell died before it was revoked")
		l.private.Due = time.Now()
	}
}

func (l *Lease) isLive() bool {
	return l.State == receipt.Active || l.State == receipt.Revoking || l.State == receipt.Unrevoked
}

// A revocation is all that it takes to end a lease, so that a process with no contract can.
type revocation struct {
	Command []string `json:"command"`
	Dir     string   `json:"dir"`
	Handle  string   `json:"handle"`
}

// retryLeases records which have expired, and tries again those that are due.
func (b *Broker) retryLeases(ctx context.Context) error {
	b.mu.Lock()
	owed := b.owed
	b.owed = nil
	b.mu.Unlock()
	for _, id := range owed {
		b.giveUp(ctx, id)
	}
	return b.eachLease(ctx, Filter{Due: time.Now(), Limit: mostRevoking}, func(due Lease) error {
		// Another process may have seen to it meanwhile.
		_, err := b.revokeLease(ctx, due.ID, func(l *Lease) bool { return l.Updated.Equal(due.Updated) })
		return err
	})
}

// giveUp revokes a lease of this process's that is active.
func (b *Broker) giveUp(ctx context.Context, id string) {
	if _, err := b.revokeLease(ctx, id, func(l *Lease) bool { return l.State == receipt.Active }); err != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.owed = append(b.owed, id)
	}
}

func (b *Broker) revokeAll(ctx context.Context, f Filter) error {
	return b.eachLease(ctx, f, func(l Lease) error {
		_, err := b.revokeLease(ctx, l.ID, func(l *Lease) bool { return l.State == f.State })
		return err
	})
}

func (b *Broker) eachLease(ctx context.Context, f Filter, do func(Lease) error) error {
	leases, err := List[Lease](context.WithoutCancel(ctx), b, f)
	var all errgroup.Group
	all.SetLimit(mostRevoking)
	for _, l := range leases {
		all.Go(func() error { return do(l) })
	}
	return errors.Join(err, all.Wait())
}

// revokeLease makes one attempt on a lease that is live and chosen, unless it has expired. It
// fails only if the ledger does.
func (b *Broker) revokeLease(ctx context.Context, id string, chosen func(*Lease) bool) (Lease, error) {
	ctx = context.WithoutCancel(ctx)
	self, err := b.Peers.Self()
	if err != nil {
		return Lease{}, err
	}
	var ours bool
	l, err := change(ctx, b, id, func(l *Lease) error {
		switch {
		case !chosen(l):
		case l.State == receipt.Pending:
			l.abandon() // it is overdue
		case !l.isLive():
		case isPast(l.Expires):
			l.become(receipt.Expired, l.Reason)
			l.private.Sealed = ""
		default:
			l.become(receipt.Revoking, "")
			ours, l.Attempts, l.private.Owner, l.private.Due = true, l.Attempts+1, self, time.Now().Add(overdue)
		}
		return nil
	})
	if err != nil || !ours {
		return l, err
	}
	var how revocation
	answer, revoked, attempt := "what revokes it cannot be read: restore the key of the secrets", false, l.Attempts
	if b.Ledger.Unseal(ctx, l.Tenant, id, l.private.Sealed, &how) == nil {
		answer, revoked = secret.Revoke(ctx, how.Command, how.Dir, how.Handle)
	}
	return change(ctx, b, id, func(l *Lease) error {
		if revoked && l.isLive() {
			l.become(receipt.Revoked, answer)
			l.private.Sealed = ""
		} else if l.State == receipt.Revoking && l.Attempts == attempt {
			l.become(receipt.Unrevoked, answer)
			l.private.Due = time.Now().Add(min(firstRetry<<min(attempt-1, 20), lastRetry))
		}
		return nil
	})
}

// RetryLease tries at once to revoke one of a tenant's leases that is unrevoked, or anyone's if tenant is empty.
func (b *Broker) RetryLease(ctx context.Context, tenant, id string) (Lease, error) {
	l, err := Get[Lease](ctx, b, tenant, id)
	if err == nil && l.State == receipt.Active {
		return l, conflict("the lease is in use: revoke its grant, %s", l.Grant)
	} else if err != nil {
		return l, err
	}
	return b.revokeLease(ctx, id, func(l *Lease) bool { return l.State == receipt.Unrevoked })
}

// ResolveLease records that a person has seen to a lease that hotcell could not revoke.
func (b *Broker) ResolveLease(ctx context.Context, id, note string) (Lease, error) {
	if l, err := Get[Lease](ctx, b, "", id); err != nil {
		return l, err
	} else if err := checkNote(note); err != nil {
		return l, err
	}
	return change(ctx, b, id, func(l *Lease) error {
		if l.State != receipt.Unrevoked && l.State != receipt.Unknown {
			return conflict("the lease is %s, and only one that is unrevoked or unknown is a person's to resolve", l.State)
		}
		l.become(receipt.Resolved, note)
		l.private.Sealed = ""
		return nil
	})
}

// CheckErasable fails while a tenant has a lease that is yet to be revoked, which its erasure would forget.
func (b *Broker) CheckErasable(ctx context.Context, tenant string) error {
	for _, state := range []receipt.Standing{receipt.Active, receipt.Revoking, receipt.Unrevoked, receipt.Unknown} {
		if left, err := List[Lease](ctx, b, Filter{Tenant: tenant, State: state, Limit: 1}); err != nil {
			return err
		} else if len(left) > 0 {
			return fmt.Errorf("its lease %s is yet to be revoked, or resolved with `hotcell lease resolve`", left[0].ID)
		}
	}
	return nil
}
