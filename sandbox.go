package hotcell

import (
	"context"
	"maps"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
)

// Options describe a new sandbox. The zero value asks for the server's defaults.
type Options struct {
	// Template is one that the operator has mapped or the tenant has built, or a snapshot. The default is base.
	Template string
	Tier     contract.Tier
	// Timeout is how long it lives, rounded up to a second. The default is five minutes.
	Timeout time.Duration
	// Env is added to that of each command.
	Env      map[string]string
	Metadata map[string]string
	// Allow lists the names, *.names, addresses and ranges that it may reach.
	Allow []string
	// NoInternet declines the internet, where the server would open it.
	NoInternet bool
	// Operations names those that it may call, besides its template's. Subject is on whose behalf it does.
	Operations []string
	Subject    string
	// Volumes maps paths inside to the names of the tenant's volumes.
	Volumes map[string]string
	// FilesOnly leaves out the memory of a snapshot.
	FilesOnly bool
	// AutoPause pauses it at its timeout, and AutoResume wakes it for a request.
	AutoPause, AutoResume bool
}

// A Sandbox is one on a server. It is safe for concurrent use.
type Sandbox struct {
	ID string
	// TrafficToken opens its ports, as the header E2B-Traffic-Access-Token.
	TrafficToken string

	client        *Client
	token, domain string
}

// seconds is nil for a length of zero, which leaves the choice to the server.
func seconds(d time.Duration) *int64 {
	if d == 0 {
		return nil
	}
	return new(int64(math.Ceil(d.Seconds())))
}

// Create makes a sandbox, which lives until its timeout unless it is killed.
func (c *Client) Create(ctx context.Context, o Options) (*Sandbox, error) {
	metadata := map[string]string{}
	if maps.Copy(metadata, o.Metadata); o.Tier != "" {
		metadata["hotcell.tier"] = string(o.Tier)
	}
	if o.FilesOnly {
		metadata["hotcell.memory"] = "false"
	}
	for key, value := range map[string]string{"hotcell.operations": strings.Join(o.Operations, ","), "hotcell.subject": o.Subject} {
		if value != "" {
			metadata[key] = value
		}
	}
	var mounts []map[string]string
	for _, path := range slices.Sorted(maps.Keys(o.Volumes)) {
		mounts = append(mounts, map[string]string{"name": o.Volumes[path], "path": path})
	}
	return c.open(ctx, "/v2/sandboxes", map[string]any{
		"volumeMounts": mounts, "autoPause": o.AutoPause, "autoResume": map[string]any{"enabled": o.AutoResume},
		"templateID": o.Template, "timeout": seconds(o.Timeout), "envVars": o.Env, "metadata": metadata,
		"allow_internet_access": !o.NoInternet, "network": map[string]any{"allowOut": o.Allow},
	})
}

// Connect returns a sandbox by its id, resumed if it was paused. It then has at least
// timeout left, which is five minutes if that is zero.
func (c *Client) Connect(ctx context.Context, id string, timeout time.Duration) (*Sandbox, error) {
	return c.open(ctx, "/v2"+sandboxPath(id)+"/connect", map[string]any{"timeout": seconds(timeout)})
}

func sandboxPath(id string) string { return "/sandboxes/" + url.PathEscape(id) }

func (c *Client) open(ctx context.Context, path string, body any) (*Sandbox, error) {
	var reply handle
	if _, err := c.call(ctx, http.MethodPost, path, body, &reply); err != nil {
		return nil, err
	}
	return reply.of(c), nil
}

type handle struct{ SandboxID, Domain, EnvdAccessToken, TrafficAccessToken string }

func (h *handle) of(c *Client) *Sandbox {
	return &Sandbox{h.SandboxID, h.TrafficAccessToken, c, h.EnvdAccessToken, h.Domain}
}

// Find is [Client.Connect], but leaves the sandbox's state and deadline as they are.
func (c *Client) Find(ctx context.Context, id string) (*Sandbox, error) {
	var reply handle
	if _, err := c.call(ctx, http.MethodGet, sandboxPath(id), nil, &reply); err != nil {
		return nil, err
	}
	return reply.of(c), nil
}

// Info describes a sandbox.
type Info struct {
	ID       string `json:"sandboxID"`
	Template string `json:"templateID"`
	// State is running or paused.
	State    string            `json:"state"`
	Started  time.Time         `json:"startedAt"`
	Deadline time.Time         `json:"endAt"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// List returns the tenant's sandboxes, newest first.
func (c *Client) List(ctx context.Context) ([]Info, error) {
	return pages[Info](ctx, c, "/v2/sandboxes")
}

func pages[T any](ctx context.Context, c *Client, path string) (_ []T, err error) {
	if strings.Contains(path, "?") {
		path += "&"
	} else {
		path += "?"
	}
	for all, token := []T{}, ""; ; {
		var page []T
		if token, err = c.call(ctx, http.MethodGet, path+"nextToken="+url.QueryEscape(token), nil, &page); err != nil {
			return nil, err
		} else if all = append(all, page...); token == "" {
			return all, nil
		}
	}
}

// Kill destroys a sandbox by its id, and returns once it is gone.
func (c *Client) Kill(ctx context.Context, id string) error {
	_, err := c.call(ctx, http.MethodDelete, sandboxPath(id), nil, nil)
	return err
}

// Kill destroys the sandbox, and returns once it is gone.
func (s *Sandbox) Kill(ctx context.Context) error { return s.client.Kill(ctx, s.ID) }

// SetTimeout has the sandbox end that long from now.
func (s *Sandbox) SetTimeout(ctx context.Context, timeout time.Duration) error {
	return s.change(ctx, "/timeout", map[string]any{"timeout": seconds(timeout)})
}

// Pause stops the sandbox, saves it and lifts its deadline, until [Client.Connect].
func (s *Sandbox) Pause(ctx context.Context) error { return s.change(ctx, "/pause", nil) }

func (s *Sandbox) change(ctx context.Context, path string, body any) error {
	_, err := s.client.call(ctx, http.MethodPost, sandboxPath(s.ID)+path, body, nil)
	return err
}

// Host returns the Host header under which the server passes requests to a port inside.
func (s *Sandbox) Host(port int) string { return strconv.Itoa(port) + "-" + s.ID + "." + s.domain }
