//go:build linux

package supervisor

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// MaxParents bounds the preloaded parents that take new sandboxes.
const MaxParents = 32

// A parent goes once it has had no sandbox for parentRest. One that failed is not tried
// again for parentRetry.
const parentRest, parentRetry = 10 * time.Minute, time.Minute

// parents holds one for each tenant, image and policy that is in use.
type parents struct {
	mu    sync.Mutex
	byKey map[string]*parent
	alive sync.WaitGroup
	// undestroyed holds the last failure to destroy one, which a later sweep removes.
	undestroyed error
}

// use returns the parent with a key, for which it calls live if there is none. The parent
// must be closed. live returns once ctx has ended and the parent is gone.
func (all *parents) use(key, tenant string, live func(context.Context, *parent)) (*parent, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	p := all.byKey[key]
	if p == nil {
		if !all.makeRoom() {
			return nil, fmt.Errorf("%d other templates and tenants are using a preloaded parent, which is the most", MaxParents)
		}
		ctx, end := context.WithCancel(context.Background())
		p = all.add(key, tenant, end)
		all.alive.Go(func() { live(ctx, p) })
	}
	p.users++
	return p, nil
}

// add is called with the lock held.
func (all *parents) add(key, tenant string, end func()) *parent {
	p := &parent{all: all, key: key, tenant: tenant, ready: make(chan struct{}), end: end}
	p.expiry = time.AfterFunc(parentRest, p.expire)
	if all.byKey == nil {
		all.byKey = map[string]*parent{}
	}
	all.byKey[key] = p
	return p
}

// makeRoom retires the parent that has been idle for longest, if need be. The lock is held.
func (all *parents) makeRoom() bool {
	var idlest *parent
	count := 0
	for _, p := range all.byKey {
		if p.barred {
			continue
		}
		if count++; p.users == 0 && (idlest == nil || p.used.Before(idlest.used)) {
			idlest = p
		}
	}
	if count >= MaxParents && idlest != nil {
		idlest.retireLocked()
	}
	return count < MaxParents || idlest != nil
}

// Close gives up one use of the parent.
func (p *parent) Close() error {
	p.all.mu.Lock()
	defer p.all.mu.Unlock()
	switch p.users--; {
	case p.users > 0 || p.barred:
	case p.all.byKey[p.key] == p:
		p.used = time.Now()
		p.expiry.Reset(parentRest)
	default:
		p.end()
	}
	return nil
}

func (p *parent) expire() {
	p.all.mu.Lock()
	defer p.all.mu.Unlock()
	if p.users == 0 || p.barred {
		p.retireLocked()
	}
}

// retire has the parent take no new sandbox. It ends with the last that it has.
func (p *parent) retire() {
	p.all.mu.Lock()
	defer p.all.mu.Unlock()
	p.retireLocked()
}

func (p *parent) retireLocked() {
	if p.expiry.Stop(); p.all.byKey[p.key] == p {
		delete(p.all.byKey, p.key)
	}
	if p.users == 0 {
		p.end()
	}
}

// bar retires the parent, and for a while gives its failure to whoever asks for another.
func (p *parent) bar(failure error) {
	p.all.mu.Lock()
	defer p.all.mu.Unlock()
	if p.retireLocked(); p.all.byKey[p.key] == nil {
		bar := p.all.add(p.key, p.tenant, func() {})
		bar.barred, bar.err = true, failure
		bar.expiry.Reset(parentRetry)
		close(bar.ready)
	}
}

// RetireParents has a tenant's preloaded parents end with their last sandbox.
func (s *Supervisor) RetireParents(tenant string) {
	s.parents.retire(func(p *parent) bool { return p.tenant == tenant })
}

// Close ends the preloaded parents. It is called once every session has ended.
func (s *Supervisor) Close() error {
	s.parents.retire(func(*parent) bool { return true })
	s.parents.alive.Wait()
	return s.parents.undestroyed
}

func (all *parents) retire(chosen func(*parent) bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, p := range all.byKey {
		if chosen(p) {
			p.retireLocked()
		}
	}
}
