//go:build linux

package supervisor

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

// nursery counts the parents that are alive.
type nursery struct {
	Supervisor
	alive map[*parent]context.Context
}

func (n *nursery) use(t *testing.T, key string) *parent {
	t.Helper()
	p, err := n.parents.use(key, "tenant", func(ctx context.Context, p *parent) { n.alive[p] = ctx; <-ctx.Done() })
	if synctest.Wait(); err != nil {
		t.Fatal(err)
	}
	return p
}

func (n *nursery) expect(t *testing.T, when string, p *parent, alive bool) {
	t.Helper()
	if synctest.Wait(); (n.alive[p].Err() == nil) != alive {
		t.Errorf("%s, the parent is alive: %v", when, !alive)
	}
}

func inNursery(t *testing.T, test func(*testing.T, *nursery)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		n := &nursery{alive: map[*parent]context.Context{}}
		test(t, n)
		if err := n.Close(); err != nil {
			t.Error(err)
		}
	})
}

func TestAParentLastsAsLongAsItsSandboxes(t *testing.T) {
	inNursery(t, func(t *testing.T, n *nursery) {
		p := n.use(t, "a")
		time.Sleep(3 * parentRest)
		n.expect(t, "long after its sandbox began", p, true)
		_ = p.Close()
		time.Sleep(parentRest - time.Second)
		n.expect(t, "soon after its sandbox ended", p, true)
		time.Sleep(2 * time.Second)
		n.expect(t, "after its rest", p, false)

		p = n.use(t, "a")
		n.RetireParents("tenant")
		n.expect(t, "retired with a sandbox", p, true)
		next := n.use(t, "a")
		_ = p.Close()
		n.expect(t, "retired with none", p, false)
		n.expect(t, "as its successor", next, true)
		_ = next.Close()
	})
}

func TestAFailedParentIsTriedAgainAfterAWhile(t *testing.T) {
	inNursery(t, func(t *testing.T, n *nursery) {
		failure, p := errors.New("no"), n.use(t, "a")
		p.bar(failure)
		_ = p.Close()
		n.expect(t, "barred", p, false)
		for _, want := range []error{failure, failure, nil} {
			if p = n.use(t, "a"); !errors.Is(p.err, want) {
				t.Errorf("the parent has %v, want %v", p.err, want)
			}
			_ = p.Close()
			time.Sleep(parentRetry * 2 / 3)
		}
	})
}

func TestParentsAreBounded(t *testing.T) {
	inNursery(t, func(t *testing.T, n *nursery) {
		var all []*parent
		for i := range MaxParents {
			all = append(all, n.use(t, fmt.Sprint(i)))
		}
		if _, err := n.parents.use("one more", "tenant", nil); err == nil {
			t.Error("there is room for one more")
		}
		for _, p := range all {
			_ = p.Close()
			time.Sleep(time.Second)
		}
		_ = n.use(t, "one more").Close()
		n.expect(t, "as the longest idle", all[0], false)
		n.expect(t, "as the next", all[1], true)
	})
}
