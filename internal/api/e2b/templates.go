//go:build linux

package e2b

import (
	"net/http"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// templates lists those of the operator's that the tenant may use. They have no build.
func (a *api) templates(w http.ResponseWriter, _ *http.Request, tenant string) error {
	config := a.fleet.Config()
	all, since := []map[string]any{}, a.fleet.Opened.UTC().Truncate(time.Second)
	for _, name := range config.Offer.TemplateNames() {
		limits, refused := config.Limits(tenant, name)
		if refused != nil {
			continue
		}
		all = append(all, map[string]any{
			"templateID": name, "aliases": []string{name}, "names": []string{name}, "public": true, "envdVersion": envdVersion,
			"cpuCount": supervisor.Processors(limits), "memoryMB": int64(limits.Memory >> 20), "diskSizeMB": int64(limits.Disk >> 20),
			"buildID": "00000000-0000-0000-0000-000000000000", "buildStatus": "ready", "buildCount": 0, "spawnCount": 0,
			"createdAt": since, "updatedAt": since, "createdBy": nil, "lastSpawnedAt": nil,
		})
	}
	return rest.Reply(w, http.StatusOK, all)
}

func (a *api) templateByName(w http.ResponseWriter, r *http.Request, tenant string) error {
	config := a.fleet.Config()
	name, _, err := config.Template(tenant, r.PathValue("name"))
	if err == nil {
		_, err = config.Limits(tenant, name)
	}
	if err != nil {
		return err
	}
	return rest.Reply(w, http.StatusOK, map[string]any{"templateID": name, "public": true})
}
