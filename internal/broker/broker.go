// Package broker acts for a sandbox with authority that never enters it. It keeps the grants that
// say what a sandbox may use, the leases of credentials made for it, and the ledger of its writes.
//
// A sandbox holds no token. Its [Holder] is reached only through its own channel, so there is
// nothing that another sandbox or a clone could present.
//
// Whatever cannot be taken back is on record before it is done. A record that has work in hand
// names its process, so that any other can take over once that has died.
package broker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

const (
	// watchPeriod is how soon a use that lasts notices a revocation by another process.
	watchPeriod = 100 * time.Millisecond
	tendPeriod  = time.Second
	// overdue is how long after its deadline work counts as lost, though its process lives.
	overdue = time.Minute
)

// A Broker is one process's. Its fields are set before use, which may be concurrent.
type Broker struct {
	Ledger Ledger
	Peers  Peers

	mu sync.Mutex
	// live holds the grants of this process's sandboxes, and using counts their uses under way.
	live     map[string]*hold
	using    int
	watching bool
	// owed has the leases that are to be revoked, though the ledger could not be told.
	owed []string
}

// Peers are the processes that share a ledger.
type Peers interface {
	// Self returns the name of this one.
	Self() (string, error)
	Alive(name string) bool
}

// A Refusal is an error that is the caller's to mend. Status is HTTP's.
type Refusal struct {
	Status int
	Reason string
}

func (r *Refusal) Error() string { return r.Reason }

func refuse(status int, format string, args ...any) error {
	return &Refusal{status, fmt.Sprintf(format, args...)}
}

func conflict(format string, args ...any) error { return refuse(http.StatusConflict, format, args...) }

// Tend recovers what dead processes have left, and retries revocations, until ctx ends. It does
// each at least once.
func (b *Broker) Tend(ctx context.Context, report func(error)) {
	var tending sync.WaitGroup
	for _, chore := range []func(context.Context) error{b.Recover, b.retryLeases} {
		tending.Go(func() {
			var last error
			for tick, more := time.Tick(tendPeriod), true; more; {
				err := chore(context.WithoutCancel(ctx))
				if err != nil && last == nil {
					report(err)
				}
				select {
				case <-ctx.Done():
					more = false
				case <-tick:
					last, more = err, ctx.Err() == nil
				}
			}
		})
	}
	tending.Wait()
}

// Recover takes over from the processes that have died. Their writes become unknown, their grants
// are closed, and their leases are due to be revoked.
func (b *Broker) Recover(ctx context.Context) error {
	owners, err := b.Ledger.Owners(ctx)
	for _, owner := range owners {
		if !b.Peers.Alive(owner) {
			f := Filter{Owner: owner}
			err = errors.Join(err, abandon[Effect](ctx, b, f), abandon[Lease](ctx, b, f), abandon[Grant](ctx, b, f))
		}
	}
	// A process that lives may have been unable to record an outcome.
	return errors.Join(err, abandon[Effect](ctx, b, Filter{Due: time.Now()}))
}

func abandon[T any, P Record[T]](ctx context.Context, b *Broker, f Filter) error {
	left, err := List[T, P](ctx, b, f)
	for _, seen := range left {
		_, failure := change(ctx, b, P(&seen).entry().ID, func(r P) error {
			if r.entry().Updated.Equal(P(&seen).entry().Updated) {
				r.abandon()
			}
			return nil
		})
		err = errors.Join(err, failure)
	}
	return err
}

// Testify returns what the ledger has of a run whose process has died.
func (b *Broker) Testify(ctx context.Context, run string) (a receipt.Authority, _ error) {
	f := Filter{Receipt: run, Limit: maxListed}
	unrecovered := b.Recover(ctx)
	grants, err1 := List[Grant](ctx, b, f)
	leases, err2 := List[Lease](ctx, b, f)
	for _, g := range grants {
		a.Grants = append(a.Grants, receipt.Grant{Item: g.Item, Terms: g.Terms})
	}
	var effects tally
	var err3 error
	// A few at a time, since each has its arguments.
	for f.Limit = 100; err3 == nil; {
		var page []Effect
		page, f.After, err3 = Page[Effect](ctx, b, f)
		for _, e := range page {
			effects.note(e.Item)
		}
		if f.After == "" {
			break
		}
	}
	slices.Reverse(effects.list)
	a.Leases, a.Effects, a.UnlistedEffects = items(leases), effects.list, effects.unlisted
	return a, errors.Join(unrecovered, err1, err2, err3)
}

// items returns those of a listing, oldest first.
func items(newestFirst []Lease) (all []receipt.Item) {
	for _, l := range slices.Backward(newestFirst) {
		all = append(all, l.Item)
	}
	return all
}

// enter counts a use that may last, until the result is called.
func (b *Broker) enter() (leave func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.using++; !b.watching {
		b.watching = true
		time.AfterFunc(watchPeriod, b.watch)
	}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.using--
	}
}

func (b *Broker) watch() {
	b.mu.Lock()
	b.watching = b.using > 0
	watching := b.watching
	if b.mu.Unlock(); !watching {
		return
	}
	defer time.AfterFunc(watchPeriod, b.watch)
	self, _ := b.Peers.Self() // it has issued a grant
	revoked, _ := b.Ledger.Find(context.Background(), Filter{Kind: audit.KindGrant, Owner: self, State: receipt.Revoked})
	for _, row := range revoked {
		b.interrupt(row.ID)
	}
}

// interrupt breaks off the uses of a grant, if it is of this process.
func (b *Broker) interrupt(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if h := b.live[id]; h != nil {
		h.cancel()
	}
}
