//go:build linux

package e2b

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
)

const (
	maxHost      = 300
	mostTLSPorts = 128
)

type network struct {
	AllowOut    []string                   `json:"allowOut,omitempty"`
	DenyOut     []string                   `json:"denyOut,omitempty"`
	Rules       map[string][]rule          `json:"rules,omitempty"`
	EgressProxy map[string]json.RawMessage `json:"egressProxy,omitempty"`

	// An update has this too. The second is how a description spells it.
	Internet     *bool `json:"allow_internet_access,omitempty"`
	AlsoInternet *bool `json:"allowInternetAccess,omitempty"`

	AllowPublicTraffic *bool    `json:"allowPublicTraffic,omitempty"`
	MaskRequestHost    string   `json:"maskRequestHost,omitempty"`
	HTTPSPorts         []uint16 `json:"httpsPorts,omitempty"`
}

// UnmarshalJSON refuses an unknown key, which may be a misspelled restriction.
func (n *network) UnmarshalJSON(text []byte) error {
	type fields network
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode((*fields)(n))
}

type rule struct {
	Transform struct {
		Headers map[string]string `json:"headers"`
	} `json:"transform"`
}

func (n *network) outbound(internet *bool) (fleet.Network, error) {
	out := fleet.Network{Allow: n.AllowOut, Deny: n.DenyOut, Internet: cmp.Or(internet, n.Internet, n.AlsoInternet), Headers: map[string]map[string]string{}}
	if n.EgressProxy != nil {
		return out, rest.Malformed("this hotcell cannot send a sandbox's traffic through a proxy of the caller's: drop egressProxy")
	}
	for host, rules := range n.Rules {
		if len(rules) > 1 {
			return out, rest.Malformed("%.100q has %d rules: put its headers in one", host, len(rules))
		} else if len(rules) == 1 {
			out.Headers[host] = rules[0].Transform.Headers
		}
	}
	return out, nil
}

func (n *network) inbound() (fleet.Inbound, error) {
	in := fleet.Inbound{Private: n.AllowPublicTraffic != nil && !*n.AllowPublicTraffic, Host: n.MaskRequestHost, TLSPorts: n.HTTPSPorts}
	switch {
	case len(in.Host) > maxHost || !httpguts.ValidHostHeader(strings.ReplaceAll(in.Host, "${PORT}", "1")):
		return in, rest.Malformed("maskRequestHost is not a host: write one such as localhost:${PORT}")
	case len(in.TLSPorts) > mostTLSPorts || slices.Contains(in.TLSPorts, 0) || slices.Contains(in.TLSPorts, fleet.CommandPort):
		return in, rest.Malformed("httpsPorts may have %d ports, and neither 0 nor %d", mostTLSPorts, fleet.CommandPort)
	}
	return in, nil
}

func (a *api) networkOf(b *fleet.Sandbox, now *fleet.Network) *network {
	n := &network{
		AllowOut: now.Allow, DenyOut: now.Deny, Rules: map[string][]rule{},
		AllowPublicTraffic: new(!a.privatePorts && !b.Inbound.Private), MaskRequestHost: b.Inbound.Host, HTTPSPorts: b.Inbound.TLSPorts,
	}
	for host, headers := range now.Headers {
		n.Rules[host] = make([]rule, 1)
		n.Rules[host][0].Transform.Headers = maps.Clone(headers)
	}
	return n
}

// setNetwork clears whatever the body leaves out.
func setNetwork(w http.ResponseWriter, r *http.Request, b *fleet.Sandbox) error {
	var body network
	if err := rest.Decode(r, &body); err != nil {
		return err
	}
	if body.AllowPublicTraffic != nil || body.MaskRequestHost != "" || body.HTTPSPorts != nil {
		return rest.Malformed("allowPublicTraffic, maskRequestHost and httpsPorts cannot be changed: set them when the sandbox is created")
	}
	asked, err := body.outbound(nil)
	if err == nil {
		err = b.SetNetwork(r.Context(), asked)
	}
	return done(w, err)
}
