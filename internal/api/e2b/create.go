//go:build linux

package e2b

import (
	"cmp"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
)

// The keys of the metadata that pick the wall, give the caller's run id, leave out a snapshot's memory,
// ask for operations, and say on whose behalf those are.
const (
	tierKey, runKey, memoryKey = "hotcell.tier", "hotcell.run_id", "hotcell.memory"
	operationsKey, subjectKey  = "hotcell.operations", "hotcell.subject"
)

// The timeout of a caller who gives none, in the API's first generation and since.
const (
	firstTimeout   = 15 * time.Second
	defaultTimeout = 5 * time.Minute
)

type newSandbox struct {
	TemplateID string            `json:"templateID"`
	Timeout    *seconds          `json:"timeout"`
	Metadata   map[string]string `json:"metadata"`
	EnvVars    map[string]string `json:"envVars"`
	Internet   *bool             `json:"allow_internet_access"`
	// AlsoInternet is as a description spells it.
	AlsoInternet *bool   `json:"allowInternetAccess"`
	Network      network `json:"network"`
	AutoPause    bool    `json:"autoPause"`
	AutoResume   struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`

	AutoPauseMemory *bool         `json:"autoPauseMemory"`
	VolumeMounts    []volumeMount `json:"volumeMounts"`
	// What follows is refused, since to overlook it would not be what was asked for.
	MCP map[string]json.RawMessage `json:"mcp"`
	IAM struct {
		Tokens map[string]json.RawMessage `json:"tokens"`
	} `json:"iam"`
}

type volumeMount struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

// seconds is a length of time as it is sent. Python may well write 60.0.
type seconds float64

// UnmarshalJSON takes any length, and cuts it to a year, which no sandbox lasts.
func (s *seconds) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, (*float64)(s)) != nil || *s < 0 {
		return errors.New("a timeout is a number of seconds, and not negative")
	}
	*s = min(*s, 365*24*60*60)
	return nil
}

// or returns the length, or otherwise if none was sent.
func (s *seconds) or(otherwise time.Duration) time.Duration {
	if s == nil {
		return otherwise
	}
	return time.Duration(float64(*s) * float64(time.Second))
}

func (n *newSandbox) order(timeout time.Duration) (order fleet.Order, err error) {
	switch {
	case n.MCP != nil:
		return order, rest.Malformed("this hotcell has no MCP gateway: drop mcp")
	case len(n.IAM.Tokens) > 0:
		return order, rest.Malformed("this hotcell issues no identity tokens: drop iam")
	}
	order = fleet.Order{
		Template: cmp.Or(n.TemplateID, fleet.Base), Timeout: n.Timeout.or(timeout),
		Metadata: n.Metadata, Env: n.EnvVars, AutoPause: n.AutoPause, AutoResume: n.AutoResume.Enabled,
		AutoPauseFiles: !unlessFalse(n.AutoPauseMemory),
	}
	for _, mount := range n.VolumeMounts {
		order.Volumes = append(order.Volumes, fleet.VolumeMount{Name: mount.Name, Path: mount.Path})
	}
	for key, value := range n.Metadata {
		// A slip of the pen must not give a weaker wall than was meant.
		switch {
		case key == tierKey:
			order.Tier = contract.Tier(value)
		case key == memoryKey:
			memory, err := strconv.ParseBool(value)
			if order.FilesOnly = !memory; err != nil {
				return order, rest.Malformed("the metadata %s is true or false", memoryKey)
			}
		case key == operationsKey:
			order.Operations = strings.Fields(strings.ReplaceAll(value, ",", " "))
		case key == subjectKey:
			order.Subject = value
		case key != runKey && strings.HasPrefix(strings.ToLower(strings.TrimSpace(key)), "hotcell."):
			return order, rest.Malformed("the metadata key %.100q is unknown: the only ones that begin with hotcell. are %s", key,
				strings.Join([]string{tierKey, runKey, memoryKey, operationsKey, subjectKey}, ", "))
		}
	}
	if order.Inbound, err = n.Network.inbound(); err == nil {
		order.Network, err = n.Network.outbound(cmp.Or(n.Internet, n.AlsoInternet))
	}
	return order, err
}

func (a *api) create(timeout time.Duration) handler {
	return func(w http.ResponseWriter, r *http.Request, tenant string) error {
		var body newSandbox
		if err := rest.Decode(r, &body); err != nil {
			return err
		}
		if caller, id := audit.CallerOf(r.Context()), body.Metadata[runKey]; id != "" {
			if err := audit.CheckRunID(id); err != nil {
				return rest.Malformed("%s: %v", runKey, err)
			}
			// In place, so that a refusal is filed under it too.
			caller.Run = id
			*r = *r.WithContext(audit.WithCaller(r.Context(), caller))
		}
		order, err := body.order(timeout)
		if err != nil {
			return err
		}
		order.Movable = true
		b, err := a.fleet.Create(r.Context(), tenant, order)
		if err != nil {
			return err
		}
		return rest.Reply(w, http.StatusCreated, handleOf(b, r))
	}
}

// identity is what every description of a sandbox begins with.
type identity struct {
	SandboxID   string `json:"sandboxID"`
	TemplateID  string `json:"templateID"`
	Alias       string `json:"alias"`
	ClientID    string `json:"clientID"`
	EnvdVersion string `json:"envdVersion"`
}

func identityOf(id, template string) identity {
	return identity{id, template, template, clientID, envdVersion}
}

// A handle is what a client needs to reach a sandbox.
type handle struct {
	identity
	Domain       string `json:"domain"`
	AccessToken  string `json:"envdAccessToken"`
	TrafficToken string `json:"trafficAccessToken"`
}

func handleOf(b *fleet.Sandbox, r *http.Request) handle {
	return handle{identityOf(b.ID, b.Template), domain(r), b.AccessToken, b.TrafficToken}
}

// domain is what a client puts after PORT-ID to name a port: the name by which it came.
// An address can have nothing in front of it, but localhost can.
func domain(r *http.Request) string {
	host, port, err := net.SplitHostPort(r.Host)
	if address, _ := netip.ParseAddr(host); err == nil && address.IsLoopback() {
		return "localhost:" + port
	}
	return r.Host
}
