package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/cluster"
	"github.com/hotcell-sandbox/hotcell/internal/store"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// A Summary is what a listing says of a sandbox. Replicas store it, so fields are only added.
type Summary struct {
	ID       string            `json:"id"`
	Template string            `json:"template"`
	Started  time.Time         `json:"started"`
	Deadline time.Time         `json:"deadline"`
	Paused   bool              `json:"-"`
	CPUs     int               `json:"cpus"`
	Memory   int64             `json:"memory"`
	Disk     int64             `json:"disk"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Volumes  []VolumeMount     `json:"volumes,omitempty"`
	Tier     contract.Tier     `json:"tier,omitempty"`
}

// Summary returns the sandbox's.
func (b *Sandbox) Summary() Summary {
	return Summary{b.ID, b.Template, b.Started, b.Deadline(), b.State() != nil, supervisor.Processors(b.limits), int64(b.limits.Memory), int64(b.limits.Disk), b.Metadata, b.Volumes, b.Tier}
}

// Position orders sandboxes by their start. It serves as a page's token, which so outlasts the sandbox that it names.
func (s *Summary) Position() string { return positionOf(s.Started) + "-" + s.ID }

func positionOf(t time.Time) string {
	switch {
	case t.Year() < 1970:
		return ""
	case t.Year() > 2250: // nanoseconds would overflow
		return "99"
	default:
		return fmt.Sprintf("%019d", t.UnixNano())
	}
}

// A Search chooses a page of a tenant's sandboxes. What is empty in it chooses all.
type Search struct {
	Metadata        map[string]string
	Template        string
	Running, Paused bool
	Since           time.Time
	// After is the position of the last of the page before.
	After    string
	Backward bool
	Limit    int
}

func labels(template string, metadata map[string]string) (all []string) {
	if template != "" {
		all = append(all, template)
	}
	for key, value := range metadata {
		all = append(all, fmt.Sprintf("%q %q", key, value))
	}
	return all
}

func (q *Search) matches(s *Summary) bool {
	for key, want := range q.Metadata {
		if value, ok := s.Metadata[key]; !ok || value != want {
			return false
		}
	}
	return (s.Paused && q.Paused || !s.Paused && q.Running) && cmp.Or(q.Template, s.Template) == s.Template && !s.Started.Before(q.Since)
}

// Search returns a page, and how many are running on all pages.
func (f *Fleet) Search(ctx context.Context, tenant string, q Search) (page []Summary, running int, _ error) {
	if !q.Running && !q.Paused {
		q.Running, q.Paused = true, true
	}
	if f.Replica.Shares {
		return f.searchShared(ctx, tenant, &q)
	}
	direction := map[bool]int{false: 1, true: -1}[q.Backward]
	for _, b := range f.List(tenant) {
		s := b.Summary()
		if !q.matches(&s) {
			continue
		} else if !s.Paused {
			running++
		}
		if q.After == "" || direction*cmp.Compare(s.Position(), q.After) > 0 {
			page = append(page, s)
		}
	}
	slices.SortFunc(page, func(x, y Summary) int {
		return direction * cmp.Or(cmp.Compare(x.Started.UnixNano(), y.Started.UnixNano()), cmp.Compare(x.ID, y.ID))
	})
	return page[:min(len(page), q.Limit)], running, nil
}

func (f *Fleet) searchShared(ctx context.Context, tenant string, q *Search) ([]Summary, int, error) {
	done, err := takeTurn(ctx, f.tenant(tenant).searching)
	if err != nil {
		return nil, 0, err
	}
	defer done()
	found, running, err := f.Store.Search(ctx, tenant, &store.Search{
		Labels: labels(q.Template, q.Metadata), Least: positionOf(q.Since), Running: q.Running, Paused: q.Paused, After: q.After, Backward: q.Backward, Limit: q.Limit,
	})
	page := make([]Summary, len(found))
	for i := 0; i < len(found) && err == nil; i++ {
		page[i].Paused, err = found[i].Paused, json.Unmarshal([]byte(found[i].Body), &page[i])
	}
	return page, running, err
}

// A Use is a sandbox's latest sample, and what that is a part of.
type Use struct {
	supervisor.Sample
	Processors             int
	MemoryLimit, DiskLimit int64
}

// Uses returns the sandbox's record, oldest first.
func (b *Sandbox) Uses() (all []Use) {
	if session := b.Session(); session != nil {
		for _, s := range session.Samples() {
			all = append(all, Use{s, supervisor.Processors(b.limits), int64(b.limits.Memory), int64(b.limits.Disk)})
		}
	}
	return all
}

type ofSandboxes struct {
	Tenant string
	IDs    []string
}

const askUses cluster.Call[ofSandboxes, map[string]Use] = "uses"

func (f *Fleet) answerSamples() {
	askUses.Answer(f.Replica.Link, func(_ context.Context, q ofSandboxes) (map[string]Use, error) { return f.usesHere(q), nil })
}

func (f *Fleet) usesHere(q ofSandboxes) map[string]Use {
	latest := map[string]Use{}
	for _, id := range q.IDs {
		if b := f.Find(id); b != nil && b.Tenant == q.Tenant && b.building == nil {
			if all := b.Uses(); len(all) > 0 {
				latest[id] = all[len(all)-1]
			}
		}
	}
	return latest
}

// LatestUses returns those of some of a tenant's sandboxes. One that has none, or is out of reach, is left out.
func (f *Fleet) LatestUses(ctx context.Context, tenant string, ids []string) (map[string]Use, error) {
	q, owners := ofSandboxes{Tenant: tenant}, []*cluster.Peer{}
	for _, id := range ids {
		b, err := f.Locate(ctx, tenant, id)
		if to, away := errors.AsType[*cluster.Elsewhere](err); away {
			if !slices.ContainsFunc(owners, func(p *cluster.Peer) bool { return p.ID == to.To.ID }) {
				owners = append(owners, to.To)
			}
		} else if err != nil {
			return nil, err
		} else if b == nil {
			continue
		}
		q.IDs = append(q.IDs, id)
	}
	latest := f.usesHere(q)
	answers, _ := askUses.AskAll(ctx, f.Replica.Link, owners, q) // see above
	for _, answer := range answers {
		maps.Copy(latest, answer)
	}
	return latest, nil
}
