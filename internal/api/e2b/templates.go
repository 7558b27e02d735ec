//go:build linux

package e2b

import (
	"net/http"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// templates lists the operator's, which are public to every tenant and have no build.
func (a *api) templates(w http.ResponseWriter, _ *http.Request, _ string) error {
	all, since := []map[string]any{}, a.fleet.Opened.UTC().Truncate(time.Second)
	for _, name := range a.fleet.Offer.TemplateNames() {
		_, c, err := a.fleet.Offer.Template(name)
		if err != nil {
			return err
		}
		limits := supervisor.WithSessionDefaults(c).Limits
		all = append(all, map[string]any{
			"templateID": name, "aliases": []string{name}, "names": []string{name}, "public": true, "envdVersion": envdVersion,
			"cpuCount": supervisor.Processors(limits), "memoryMB": int64(limits.Memory >> 20), "diskSizeMB": int64(limits.Disk >> 20),
			"buildID": "00000000-0000-0000-0000-000000000000", "buildStatus": "ready", "buildCount": 0, "spawnCount": 0,
			"createdAt": since, "updatedAt": since, "createdBy": nil, "lastSpawnedAt": nil,
		})
	}
	return rest.Reply(w, http.StatusOK, all)
}

func (a *api) templateByName(w http.ResponseWriter, r *http.Request, _ string) error {
	name, _, err := a.fleet.Offer.Template(r.PathValue("name"))
	if err != nil {
		return err
	}
	return rest.Reply(w, http.StatusOK, map[string]any{"templateID": name, "public": true})
}
