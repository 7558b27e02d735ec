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
}

// Template describes one, or says why the tenant may not use it.
func (c *Client) Template(ctx context.Context, name string) (t Template, err error) {
	_, err = c.call(ctx, http.MethodGet, "/hotcell/v1/templates/"+url.PathEscape(name), nil, &t)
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
