//go:build linux

package e2b

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

const noBuild = "00000000-0000-0000-0000-000000000000"

func templateOf(name, build string, limits contract.Limits, created time.Time) map[string]any {
	return map[string]any{
		"templateID": name, "aliases": []string{name}, "names": []string{name}, "public": build == noBuild, "envdVersion": envdVersion,
		"cpuCount": supervisor.Processors(limits), "memoryMB": int64(limits.Memory >> 20), "diskSizeMB": int64(limits.Disk >> 20),
		"buildID": build, "buildStatus": "ready", "buildCount": 0, "spawnCount": 0,
		"createdAt": instant(created), "updatedAt": instant(created), "createdBy": nil, "lastSpawnedAt": nil,
	}
}

// templates lists those of the operator's that the tenant may use, which have no build, and then its own.
func (a *api) templates(w http.ResponseWriter, r *http.Request, tenant string) error {
	config := a.fleet.Config()
	all, listed := []map[string]any{}, map[string]bool{}
	for _, name := range config.Offer.TemplateNames() {
		if limits, refused := config.Limits(tenant, name); refused == nil {
			all = append(all, templateOf(name, noBuild, limits, a.fleet.Opened.Truncate(time.Second)))
		}
	}
	own, err := a.fleet.Snapshots(r.Context(), tenant)
	if err != nil {
		return err
	}
	for _, s := range own {
		for _, tagged := range s.Names {
			if name, tag, _ := strings.Cut(tagged, ":"); !listed[name] {
				all, listed[name] = append(all, templateOf(name, a.fleet.Names(tenant)[name][tag].Build, s.Limits, s.Created)), true
			}
		}
	}
	return rest.Reply(w, http.StatusOK, all)
}

func (a *api) templateByName(w http.ResponseWriter, r *http.Request, tenant string) error {
	asked, config := r.PathValue("name"), a.fleet.Config()
	name, tags, err := a.fleet.Tags(r.Context(), tenant, asked)
	if _, tag, tagged := strings.Cut(strings.ToLower(asked), ":"); err == nil && (!tagged || tags[tag].Snapshot != "") {
		return rest.Reply(w, http.StatusOK, map[string]any{"templateID": name, "public": false})
	} else if err != nil && rest.Status(err) != http.StatusNotFound {
		return err
	}
	// An image that is offered would pass for a template that need not be built.
	if name, _, err = config.Template(tenant, asked); err == nil && !slices.Contains(config.Offer.TemplateNames(), name) {
		err = rest.Errorf(http.StatusNotFound, "there is no template %.100q", asked)
	} else if err == nil {
		_, err = config.Limits(tenant, name)
	}
	if err != nil {
		return err
	}
	return rest.Reply(w, http.StatusOK, map[string]any{"templateID": name, "public": true})
}

func (a *api) beneathTemplate(w http.ResponseWriter, r *http.Request, tenant string) error {
	switch parts := strings.Split(r.PathValue("rest"), "/"); {
	case len(parts) == 1 && parts[0] == "tags":
		return a.tags(w, r, tenant)
	case len(parts) == 2 && parts[0] == "files":
		return a.uploadLink(w, r, tenant, parts[1])
	case len(parts) == 3 && parts[0] == "builds" && parts[2] == "status":
		return a.buildStatus(w, r, tenant, parts[1])
	default:
		return rest.Errorf(http.StatusNotFound, "there is no route GET %.200s", r.URL.EscapedPath())
	}
}

func (a *api) deleteTemplate(w http.ResponseWriter, r *http.Request, tenant string) error {
	return done(w, a.fleet.Delete(r.Context(), tenant, r.PathValue("name")))
}

func (a *api) tags(w http.ResponseWriter, r *http.Request, tenant string) error {
	_, tags, err := a.fleet.Tags(r.Context(), tenant, r.PathValue("name"))
	if err != nil {
		return err
	}
	all := []map[string]any{}
	for _, tag := range slices.Sorted(maps.Keys(tags)) {
		all = append(all, map[string]any{"tag": tag, "buildID": tags[tag].Build, "createdAt": instant(tags[tag].Created)})
	}
	return rest.Reply(w, http.StatusOK, all)
}

type tagging struct {
	Target string   `json:"target"`
	Name   string   `json:"name"`
	Tags   []string `json:"tags"`
}

func (a *api) tag(w http.ResponseWriter, r *http.Request, tenant string) error {
	var body tagging
	if err := rest.Decode(r, &body); err != nil {
		return err
	}
	build, naming, err := a.fleet.Tag(r.Context(), tenant, body.Target, body.Tags)
	if err != nil {
		return err
	}
	return rest.Reply(w, http.StatusCreated, map[string]any{"buildID": build, "tags": naming.Tags})
}

func (a *api) untag(w http.ResponseWriter, r *http.Request, tenant string) error {
	var body tagging
	if err := rest.Decode(r, &body); err != nil {
		return err
	}
	return done(w, a.fleet.Untag(r.Context(), tenant, body.Name, body.Tags))
}

func (a *api) publish(w http.ResponseWriter, r *http.Request, tenant string) error {
	var body struct {
		Public bool `json:"public"`
	}
	name, _, err := a.fleet.Tags(r.Context(), tenant, r.PathValue("name"))
	if err = cmp.Or(err, rest.Decode(r, &body)); err != nil {
		return err
	} else if body.Public {
		return rest.Errorf(http.StatusForbidden, "a template is its tenant's alone: to share one, have the operator build it with `hotcell image build` and map it with --template")
	}
	return rest.Reply(w, http.StatusOK, map[string]any{"names": []string{name}})
}
