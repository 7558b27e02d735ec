package hotcell

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/hotcell-sandbox/hotcell/contract"
)

// A Template says what the tenant's sandboxes of one name may do.
type Template struct {
	// Contract has its defaults filled in. It lacks the variables, the pinned names and
	// the sources of secrets.
	Contract contract.Contract `json:"contract"`
	// Internet is set if they reach public addresses, unless [Options] declines that.
	Internet bool `json:"internet"`
	// Modules is set if their commands are WASI modules, and they have no shell. Cells then
	// run only in Languages, and Missing says why not in the tier's others.
	Modules   bool     `json:"modules"`
	Languages []string `json:"languages"`
	Missing   []string `json:"missing"`
}

// Template describes one, or says why the tenant may not use it.
func (c *Client) Template(ctx context.Context, name string) (Template, error) {
	return c.TemplateOn(ctx, name, "")
}

// TemplateOn is [Client.Template] for sandboxes whose [Options] name a tier.
func (c *Client) TemplateOn(ctx context.Context, name string, tier contract.Tier) (t Template, err error) {
	path := "/hotcell/v1/templates/" + url.PathEscape(name)
	if tier != "" {
		path += "?tier=" + url.QueryEscape(string(tier))
	}
	_, err = c.call(ctx, http.MethodGet, path, nil, &t)
	return t, err
}

// Patch returns what has changed so far in the workspace that the sandbox's template
// names, for git apply. It must be closed.
func (s *Sandbox) Patch(ctx context.Context) (io.ReadCloser, error) {
	reply, err := s.client.send(ctx, http.MethodGet, runPath(s.ID)+"/patch", s.client.header("application/json"), nil)
	if err != nil {
		return nil, err
	}
	return reply.Body, nil
}
