package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// A shelf grows by one for each create that finds it empty. At each review it gives up
// half of what was never needed since the last, and it goes once it has had no use for
// idleReviews. That also bounds the age of what is on it.
const (
	reviewPeriod = 30 * time.Second
	idleReviews  = 20
	// A refill waits, to leave the processors to the command that follows a create. Where a sandbox is
	// slow to build, so is its first command: the wait is half of the last build, within these.
	leastRefillDelay, mostRefillDelay = 20 * time.Millisecond, 250 * time.Millisecond
)

// A shape is all that is fixed when a sandbox is provisioned.
type shape struct {
	config *Config
	tenant string
	lineage
	tier contract.Tier
	// operations has their names, with spaces between.
	operations string
}

// A shelf holds unused sandboxes of one shape. Each is handed out once.
type shelf struct {
	contract contract.Contract
	// ready is oldest first.
	ready []*supervisor.Session
	want  int
	// fewest is the least that has been ready since the last review.
	fewest, idle int
	filling      bool
	lastBuild    time.Duration
}

// obtain returns an unused sandbox, from the pool if it has one. Room for it is taken.
func (f *Fleet) obtain(ctx context.Context, of shape, c *contract.Contract) (*supervisor.Session, error) {
	for session := f.take(of); session != nil; session = f.take(of) {
		if session.Usable() {
			return session, nil
		}
		f.drop(session)
	}
	if err := f.makeRoom(of.tier); err != nil {
		return nil, err
	}
	session, err := f.openWarm(ctx, of, c)
	if err == nil {
		f.grow(of, c)
	}
	return session, err
}

func (f *Fleet) resultsOf(of shape) supervisor.Results {
	results := f.results(of.config, f.tenant(of.tenant))
	if of.Built != "" {
		results.Images, results.Cache = f.imagesOf(of.tenant), f.disksOf(of.tenant)
	}
	return results
}

// open is called with room taken, which it gives back if it fails.
func (f *Fleet) open(ctx context.Context, of shape, c *contract.Contract, id string, results supervisor.Results) (*supervisor.Session, error) {
	session, err := f.supervisor.Open(ctx, c, id, results)
	if err != nil {
		f.leave(of.tier)
		return nil, f.unbuilt(ctx, err)
	}
	return session, nil
}

func (f *Fleet) take(of shape) (session *supervisor.Session) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.shelves[of]
	if s == nil || len(s.ready) == 0 {
		return nil
	}
	session = s.pop()
	s.idle = 0
	f.refill(of, s)
	return session
}

func (s *shelf) pop() *supervisor.Session {
	oldest := s.ready[0]
	s.ready[0], s.ready = nil, s.ready[1:]
	s.fewest = min(s.fewest, len(s.ready))
	return oldest
}

// Warm has the pool keep a sandbox of a template for a tenant, as a create would.
func (f *Fleet) Warm(tenant, template string) {
	if of, c, _, err := f.Config().shape(tenant, lineage{Template: template}, "", nil); err == nil {
		f.grow(of, &c)
	}
}

func isLent(c *contract.Contract) bool { return len(c.Input) > 0 || c.Workspace != "" || c.Repo != "" }

func (f *Fleet) grow(of shape, c *contract.Contract) {
	// What is lent from the host is looked at when the sandbox is asked for. One in this process
	// is built as soon as it could be taken off a shelf. A dedicated one would keep a node idle.
	if of.config.Pool == 0 || f.isInProcess(of.tier) || isLent(c) || c.Dedicated {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if of.config != f.Config() {
		return
	}
	s := f.shelves[of]
	if s == nil {
		s = &shelf{contract: *c}
		f.shelves[of] = s
		time.AfterFunc(reviewPeriod, func() { f.review(of, s) })
	}
	s.want, s.idle = min(s.want+1, of.config.Pool), 0
	f.refill(of, s)
}

// refill is called with the lock held.
func (f *Fleet) refill(of shape, s *shelf) {
	if s.filling {
		return
	}
	s.filling = true
	time.AfterFunc(min(max(s.lastBuild/2, leastRefillDelay), mostRefillDelay), func() {
		for f.needs(of, s) {
			began := time.Now()
			session, err := f.openWarm(f.stopping, of, &s.contract)
			if err != nil && f.Health() == nil {
				f.Logger.Warn("cannot fill the pool", "template", of.Template, "error", err)
			}
			f.mu.Lock()
			s.lastBuild = time.Since(began)
			f.transit--
			f.changed.Broadcast()
			switch {
			case err != nil:
				s.want = 0
			case f.admitting.Err() != nil || s.want == 0:
				f.discard(session)
			default:
				s.ready = append(s.ready, session)
			}
			f.mu.Unlock()
		}
	})
}

// needs takes room for one more on a shelf, or else ends its filling.
func (f *Fleet) needs(of shape, s *shelf) bool {
	well := f.Health() == nil
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.filling = len(s.ready) < s.want && !f.isFull(of.tier) && well && f.admitting.Err() == nil; s.filling {
		f.held++
		f.transit++
	}
	return s.filling
}

func (f *Fleet) review(of shape, s *shelf) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.shelves[of] != s {
		return
	}
	for _, surplus := range s.shrink() {
		f.discard(surplus)
	}
	if s.idle >= idleReviews {
		delete(f.shelves, of)
	} else if f.admitting.Err() == nil {
		time.AfterFunc(reviewPeriod, func() { f.review(of, s) })
	}
}

// shrink returns what the shelf has no more need of.
func (s *shelf) shrink() (surplus []*supervisor.Session) {
	s.want = max(s.want-(s.fewest+1)/2, min(s.want, 1))
	if s.idle++; s.idle >= idleReviews {
		s.want = 0
	}
	for len(s.ready) > s.want {
		surplus = append(surplus, s.pop())
	}
	s.fewest = len(s.ready)
	return surplus
}

// clearShelves removes those of the chosen shapes, with all that is on them or being built for them.
func (f *Fleet) clearShelves(chosen func(shape) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for of, s := range f.shelves {
		if chosen(of) {
			delete(f.shelves, of)
			for s.want = 0; len(s.ready) > 0; {
				f.discard(s.pop())
			}
		}
	}
}

// weed takes off the shelves those whose agent has died, or was cut off by a containment,
// however short.
func (f *Fleet) weed() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.shelves {
		s.ready = slices.DeleteFunc(s.ready, func(session *supervisor.Session) bool {
			dead := !session.Usable()
			if dead {
				f.discard(session)
			}
			return dead
		})
	}
}

// spare takes a sandbox off the fullest shelf, if there is any. The lock is held.
func (f *Fleet) spare() *supervisor.Session {
	fullest := new(shelf)
	for _, s := range f.shelves {
		if len(s.ready) > len(fullest.ready) {
			fullest = s
		}
	}
	if len(fullest.ready) == 0 {
		return nil
	}
	return fullest.pop()
}

// discard destroys an unused sandbox in the background, and gives its room back. The lock is held.
func (f *Fleet) discard(session *supervisor.Session) {
	f.transit++
	go func() {
		f.destroy(session)
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.held--; session.Traits().InProcess {
			f.inProcess--
		}
		f.transit--
		f.changed.Broadcast()
	}()
}

// drop is discard for a caller without the lock.
func (f *Fleet) drop(session *supervisor.Session) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.discard(session)
}

func (f *Fleet) destroy(session *supervisor.Session) {
	if err := session.Discard(); err != nil {
		f.Logger.Error("cannot destroy an unused sandbox", "receipt", session.ID(), "error", err)
	}
}
