// Package cluster is what one replica knows of the others, and its way to reach them.
//
// There is no election and no gossip. A replica holds a lease in the database, and is dead once that has
// expired. One that cannot renew it gives up before then, so what the others free is really free.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// DefaultLease outlasts the usual restart or failover of a database.
const DefaultLease = time.Minute

// A Member is this process, while it has its lease. It is a [broker.Peers] too.
type Member struct {
	store.Replica
	Lease time.Duration
	// Lost ends when the process must end all its work at once. A quarter of the lease is then left.
	Lost context.Context

	records *store.Store
	lose    context.CancelCauseFunc
	// giveUp fires when Lost is to end.
	giveUp *time.Timer
	stop   func()

	mu      sync.Mutex
	report  func() (store.State, int64)
	renewed time.Time
	failure error
	peers   map[string]*Peer
}

// A Peer is another replica, as it was last seen.
type Peer struct {
	store.Replica
	// life ends once it is dead.
	life context.Context
	end  context.CancelFunc
	seen time.Time
}

// ErrNameTaken may pass, since the name's holder may have died.
var ErrNameTaken = errors.New("another server is using this database")

// Join takes a lease, and renews it until [Member.Leave]. It gives the replica its ID.
func Join(ctx context.Context, records *store.Store, self store.Replica, lease time.Duration) (*Member, error) {
	self.ID = receipt.NewID()
	m := &Member{Replica: self, Lease: lease, records: records, renewed: time.Now(), peers: map[string]*Peer{}}
	if err := records.Join(ctx, self, lease, m.agree); err != nil {
		return nil, err
	}
	m.Lost, m.lose = context.WithCancelCause(context.Background())
	m.giveUp = time.AfterFunc(m.left(m.renewed), func() {
		m.lose(fmt.Errorf("the database has been out of reach for most of the lease of %v", lease))
	})
	renewing, stop := context.WithCancel(m.Lost)
	var stopped sync.WaitGroup
	stopped.Go(func() {
		for tick := time.Tick(m.Period()); renewing.Err() == nil; {
			select {
			case <-tick:
				m.Renew(renewing)
			case <-renewing.Done():
			}
		}
	})
	m.stop = func() { stop(); stopped.Wait(); m.giveUp.Stop() }
	return m, nil
}

func (m *Member) agree(others []store.Replica) error {
	for _, other := range others {
		switch {
		case m.Name == "" || other.Name == "": // a command's
		case m.Address == "" || other.Address == "":
			return fmt.Errorf("%w, as %s: give each --peer-listen, or stop that one", ErrNameTaken, other.Name)
		case m.Name == other.Name:
			return fmt.Errorf("%w, under the name %s: give each its own with --replica", ErrNameTaken, m.Name)
		case m.Terms != other.Terms:
			return fmt.Errorf("the replica %s has %s, and this one has %s: make them the same, or stop all the others first", other.Name, other.Terms, m.Terms)
		}
	}
	return nil
}

// Period is how often the lease is renewed.
func (m *Member) Period() time.Duration { return min(time.Second, m.Lease/8) }

// stale is the silence after which a replica takes no new work, and is given none.
func (m *Member) stale() time.Duration { return min(3*time.Second, m.Lease/2) }

// left counts from before a renewal was sent, and so from no later than the database does.
func (m *Member) left(asked time.Time) time.Duration { return time.Until(asked.Add(m.Lease / 4 * 3)) }

// Advertise sets what each renewal tells the others. Until then the replica is closed.
func (m *Member) Advertise(report func() (_ store.State, room int64)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.report = report
}

// Renew renews the lease now.
func (m *Member) Renew(ctx context.Context) {
	m.mu.Lock()
	report, state, room := m.report, store.Closed, int64(0)
	if m.mu.Unlock(); report != nil {
		state, room = report()
	}
	asked := time.Now()
	ctx, cancel := context.WithTimeout(ctx, m.stale())
	defer cancel()
	living, err := m.records.Renew(ctx, state, room, m.Lease)
	if errors.Is(err, store.ErrDead) {
		m.lose(err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failure = err; err != nil || asked.Before(m.renewed) {
		return
	}
	m.renewed = asked
	m.giveUp.Reset(m.left(asked))
	m.note(living)
	maps.DeleteFunc(m.peers, func(_ string, p *Peer) bool {
		gone := p.seen.Before(asked)
		if gone {
			p.end()
		}
		return gone
	})
}

// note is called with the lock held. A Peer is replaced, and never changed.
func (m *Member) note(living []store.Replica) {
	for _, r := range living {
		p := &Peer{Replica: r, seen: time.Now()}
		if known := m.peers[r.ID]; known != nil {
			p.life, p.end = known.life, known.end
		} else if r.ID != m.ID {
			p.life, p.end = context.WithCancel(context.Background())
		} else {
			continue
		}
		m.peers[r.ID] = p
	}
}

// Err returns why the database is out of reach, if it is.
func (m *Member) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := cmp.Or(context.Cause(m.Lost), m.failure); err != nil || time.Since(m.renewed) < m.stale() {
		return err
	}
	return errors.New("the database does not answer")
}

// Leave gives up the lease.
func (m *Member) Leave(ctx context.Context) error {
	if m.stop(); m.Lost.Err() == nil {
		return m.records.Leave(ctx)
	}
	return nil
}

// Peers returns the other servers that were alive at the last renewal, by name.
func (m *Member) Peers() []*Peer {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := slices.SortedFunc(maps.Values(m.peers), func(a, b *Peer) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(b.ID, a.ID)) })
	return slices.DeleteFunc(all, func(p *Peer) bool { return p.Name == "" })
}

// Refresh has Peers include those that have joined since.
func (m *Member) Refresh(ctx context.Context) ([]store.Replica, error) {
	living, err := m.records.Living(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.note(living)
	return living, err
}

// ByID returns another replica, or nil if that is dead.
func (m *Member) ByID(ctx context.Context, id string) (*Peer, error) {
	known := func() *Peer {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.peers[id]
	}
	if p := known(); p != nil {
		return p, nil
	}
	_, err := m.Refresh(ctx)
	return known(), err
}

// ByName returns another replica, or nil if none of that name lives. It asks the database, since a name passes on.
func (m *Member) ByName(ctx context.Context, name string) (*Peer, error) {
	living, err := m.Refresh(ctx)
	if i := slices.IndexFunc(living, func(r store.Replica) bool { return r.Name == name }); i >= 0 {
		return m.ByID(ctx, living[i].ID)
	}
	return nil, err
}

// IsSilent reports whether a replica has missed several renewals.
func (m *Member) IsSilent(p *Peer) bool { return p.Silent+time.Since(p.seen) > m.stale()+m.Period() }

// Roomy draws one of the replicas that admit, by their room, or returns nil. What it knows is a moment
// old, so one that was full has a chance too, and a burst is not all sent to one.
func (m *Member) Roomy(except []string) (chosen *Peer) {
	var total float64
	for _, p := range m.Peers() {
		if p.State == store.Admitting && !m.IsSilent(p) && !slices.Contains(except, p.ID) {
			weight := float64(p.Room) + 0.001
			if total += weight; rand.Float64()*total < weight { //nolint:gosec // Nothing rests on the draw.
				chosen = p
			}
		}
	}
	return chosen
}

// Self returns the ID.
func (m *Member) Self() (string, error) { return m.ID, nil }

// Alive reports whether a process may be. Any doubt counts as life.
func (m *Member) Alive(id string) bool {
	if id == m.ID {
		return true
	}
	p, err := m.ByID(m.Lost, id)
	return p != nil || err != nil
}
