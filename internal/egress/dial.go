package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	// patience bounds a lookup, a handshake, and the reading of a request's headers.
	patience = 30 * time.Second
	// dialPatience bounds the wait for an address while there is another to try.
	dialPatience = 2 * time.Second
	maxAddresses = 6
)

// A route is how an allowed destination is reached: at addresses that have been
// checked, or through the host's own proxy.
type route struct {
	to        destination
	addresses []netip.Addr
	proxy     *url.URL
}

// route looks a destination up, once. The scheme chooses among the host's proxies.
func (p *policy) route(ctx context.Context, d destination, scheme string) (*route, error) {
	if pinned, ok := p.pinned[d.name]; ok {
		return &route{to: d, addresses: []netip.Addr{pinned}}, nil
	}
	via, err := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: scheme, Host: d.String()}})
	if err != nil {
		return nil, errors.New("the host's proxy setting is not a URL") // which may hold a password
	}
	r := &route{to: d, proxy: via}
	if d.name == "" {
		r.addresses = []netip.Addr{d.address} // which the rules have judged
		return r, nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// Rooted, so that the host's search domains make no other name of it.
	name := d.name
	if strings.Contains(name, ".") {
		name += "."
	}
	found, err := net.DefaultResolver.LookupNetIP(ctx, "ip", name)
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && via == nil {
		return nil, errors.New("cannot look it up: " + lookup.Err) // without the server's address
	}
	// Behind a proxy, the host may be unable to look up any outside name. It is then left
	// to the proxy, but only if the operator named it.
	var refusal error
	if len(found) == 0 && !slices.ContainsFunc(p.rules, func(r *rule) bool { return !r.granted && r.names(d) && r.hasPort(d.port) }) {
		refusal = errors.New("the host cannot look it up, so it may be private: only a template's rule leaves that to the host's proxy")
	}
	for _, address := range found {
		address = address.Unmap().WithZone("")
		if err := p.vet(d, address); err != nil {
			refusal = cmp.Or(refusal, err)
		} else {
			r.addresses = append(r.addresses, address)
		}
	}
	// A proxy would choose among the addresses itself, so it needs them all to pass.
	if refusal != nil && (via != nil || r.addresses == nil) || via == nil && r.addresses == nil {
		return nil, cmp.Or(refusal, err, errors.New("it has no address"))
	}
	return r, nil
}

// dial connects along a route. The connection ends when owner does.
func (g *Gateway) dial(ctx, owner context.Context, r *route) (_ *upstream, err error) {
	var conn net.Conn
	if r.proxy != nil {
		if conn, err = throughProxy(ctx, r.proxy, r.to.String()); err != nil {
			return nil, fmt.Errorf("through the host's proxy: %w", plain(err))
		}
		return g.meter(owner, conn), nil
	}
	addresses := alternate(r.addresses)
	for i, address := range addresses {
		dialer := net.Dialer{Timeout: dialPatience}
		if i == len(addresses)-1 {
			dialer.Timeout = patience
		}
		if conn, err = dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(address, r.to.port).String()); err == nil {
			return g.meter(owner, conn), nil
		}
	}
	return nil, plain(err)
}

// alternate returns the first few addresses, taking IPv4 and IPv6 in turn, in case
// one of the two leads nowhere.
func alternate(addresses []netip.Addr) (order []netip.Addr) {
	left := slices.Clone(addresses)
	for len(left) > 0 && len(order) < maxAddresses {
		i := max(0, slices.IndexFunc(left, func(a netip.Addr) bool { return order == nil || a.Is4() != order[len(order)-1].Is4() }))
		order, left = append(order, left[i]), slices.Delete(left, i, i+1)
	}
	return order
}

func (g *Gateway) meter(owner context.Context, conn net.Conn) *upstream {
	return &upstream{Conn: conn, budget: &g.budget, release: context.AfterFunc(owner, func() { _ = conn.Close() })}
}

// plain drops the host's own addresses from an error, which the guest may be told.
func plain(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Addr != nil {
		return op.Err
	}
	return err
}
