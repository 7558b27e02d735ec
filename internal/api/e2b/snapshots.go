//go:build linux

package e2b

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
)

// carried is hotcell's addition to a reply. It says whether the processes came too.
type carried struct {
	Memory bool   `json:"memory"`
	Notice string `json:"notice,omitempty"`
}

func carriedBy(memory bool) carried {
	if memory {
		return carried{Memory: true}
	}
	return carried{Notice: "files only, with no running process or variable: the gvisor and microvm tiers can save those too"}
}

func fork(w http.ResponseWriter, r *http.Request, b *fleet.Sandbox) error {
	body := struct {
		Count   int      `json:"count"`
		Timeout *seconds `json:"timeout"`
	}{Count: 1}
	if err := rest.Decode(r, &body); err != nil {
		return err
	}
	// The current SDK sends none, and documents the default of a create.
	copies, memory, err := b.Fork(r.Context(), body.Count, body.Timeout.or(defaultTimeout))
	if err != nil {
		return err
	}
	type made struct {
		Sandbox handle `json:"sandbox"`
		carried
	}
	reply := make([]any, len(copies))
	for i, c := range copies {
		if c.Err != nil {
			reply[i] = map[string]any{"error": map[string]any{"code": rest.Status(c.Err), "message": c.Err.Error()}}
		} else {
			reply[i] = made{handleOf(c.Sandbox, r), carriedBy(memory)}
		}
	}
	return rest.Reply(w, http.StatusCreated, reply)
}

type snapshotInfo struct {
	ID    string   `json:"snapshotID"`
	Names []string `json:"names"`
	carried
}

// infoOf writes a name with the tenant where E2B has the team.
func infoOf(tenant string, s *fleet.Snapshot) snapshotInfo {
	info := snapshotInfo{s.ID + ":default", []string{}, carriedBy(s.Memory)}
	for _, name := range s.Names {
		info.Names = append(info.Names, tenant+"/"+name)
	}
	if len(info.Names) > 0 {
		info.ID = info.Names[0]
	}
	return info
}

func takeSnapshot(w http.ResponseWriter, r *http.Request, b *fleet.Sandbox) error {
	var body struct {
		Name   string `json:"name"`
		Memory *bool  `json:"memory"`
	}
	if err := rest.Decode(r, &body); err != nil {
		return err
	}
	taken, err := b.Snapshot(r.Context(), body.Name, unlessFalse(body.Memory))
	if err != nil {
		return err
	}
	return rest.Reply(w, http.StatusCreated, infoOf(b.Tenant, &taken))
}

func (a *api) snapshots(w http.ResponseWriter, r *http.Request, tenant string) error {
	sandbox, name := r.URL.Query().Get("sandboxID"), strings.TrimPrefix(strings.ToLower(r.URL.Query().Get("name")), tenant+"/")
	isNamed := func(own string) bool { return own == name || strings.HasPrefix(own, name+":") }
	all, err := a.fleet.Snapshots(r.Context(), tenant)
	if err != nil {
		return err
	}
	page, next, err := rest.PageOfSnapshots(r, slices.DeleteFunc(all, func(s fleet.Snapshot) bool {
		return s.Kind != fleet.OfSnapshot || cmp.Or(sandbox, s.Sandbox) != s.Sandbox || name != "" && !slices.ContainsFunc(append(s.Names, s.ID+":default"), isNamed)
	}))
	if err != nil {
		return err
	}
	reply := make([]snapshotInfo, len(page))
	for i := range page {
		reply[i] = infoOf(tenant, &page[i])
	}
	return rest.ReplyPage(w, reply, next)
}
