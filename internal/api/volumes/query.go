//go:build linux

package volumes

import (
	"net/url"
	"strconv"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/volume"
)

// A query is the parameters of any route for content.
type query struct {
	path  volume.Path
	depth int
	volume.Metadata
	// force is nil unless it is given.
	force *bool
}

func parseQuery(raw string) (q query, _ error) {
	values, err := url.ParseQuery(raw)
	if err != nil {
		return q, rest.Malformed("the query is malformed: %.200v", err)
	} else if q.path, err = volume.ParsePath(values.Get("path")); err != nil {
		return q, err
	}
	depth := new(uint32(1))
	for name, into := range map[string]**uint32{"uid": &q.UID, "gid": &q.GID, "mode": &q.Mode, "depth": &depth} {
		if !values.Has(name) {
			continue
		}
		number, err := strconv.ParseUint(values.Get(name), 10, 31)
		if err != nil {
			return q, rest.Malformed("%s is %.40q: give a whole number, in decimal", name, values.Get(name))
		}
		*into = new(uint32(number))
	}
	if q.depth = int(*depth); values.Has("force") {
		force, err := strconv.ParseBool(values.Get("force"))
		if err != nil {
			return q, rest.Malformed("force is %.40q: give true or false", values.Get("force"))
		}
		q.force = &force
	}
	return q, nil
}
