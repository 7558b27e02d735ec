// Package egress is the gateway: the only way from a sandbox to a network. It runs
// on the host, and takes every byte from the guest to be hostile.
//
// The guest is given a stand-in address for each name that it asks for. When it
// connects to one, the gateway knows the name, checks it against the rules, and only
// then looks it up, checks the address, and dials that very address.
package egress

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/broker"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// The caps on every sandbox. The rate is of lookups, connections and requests.
const (
	MaxConnections = 256
	MaxRate        = 2000
	maxBurst       = 10_000
)

// A Gateway serves one sandbox.
type Gateway struct {
	// policy is the contract's. granted, if set, has a [Grant] on top, and is in force.
	policy    *policy
	granted   atomic.Pointer[policy]
	authority *authority
	names     names
	log       log
	budget    budget
	pace      *rate.Limiter
	proxy     func() *httpProxy
	// holder has the grants of its secrets. With calls set, it also takes the connections to [endpoint.Address].
	holder *broker.Holder
	calls  bool

	// ctx ends with the gateway, and with it all that it has dialed.
	ctx context.Context
	end context.CancelFunc

	mu sync.Mutex
	// open holds the connections being served, and busy counts all work in hand.
	open map[*connection]bool
	busy sync.WaitGroup
	// quiet counts the connections with nothing left to send, less the requests that
	// are yet to be sent.
	quiet atomic.Int64
}

// New returns the gateway for a contract that has its defaults. It asks the host's
// tools for the presets' hosts, and loads the secrets.
func New(ctx context.Context, sandbox string, c *contract.Contract) (_ *Gateway, err error) {
	g := &Gateway{
		open:   map[*connection]bool{},
		log:    log{sandbox: sandbox, secrets: map[string]bool{}},
		budget: budget{maxBytes: int64(c.Limits.NetBytes), maxRequests: int64(c.Limits.NetRequests)},
		pace:   rate.NewLimiter(MaxRate, maxBurst),
		holder: new(broker.Holder), calls: len(c.Operation) > 0,
	}
	if g.policy, err = newPolicy(ctx, c); err != nil {
		return nil, err
	}
	if g.HasRules() {
		if g.authority, err = newAuthority(time.Duration(c.Limits.Timeout)); err != nil {
			return nil, fmt.Errorf("cannot make the gateway's certificate: %w", err)
		}
	}
	g.ctx, g.end = context.WithCancel(context.Background())
	g.proxy = sync.OnceValue(func() *httpProxy { return newHTTPProxy(g) })
	return g, nil
}

// Consult comes before any traffic. Until then no secret is granted.
func (g *Gateway) Consult(holder *broker.Holder) { g.holder = holder }

func (g *Gateway) inForce() *policy { return cmp.Or(g.granted.Load(), g.policy) }

// HasRules reports whether anything can be reached.
func (g *Gateway) HasRules() bool { return len(g.inForce().rules) > 0 }

// Authority returns, as PEM, the certificate that the sandbox must trust if there
// are rules. Its key never enters the sandbox.
func (g *Gateway) Authority() []byte { return g.authority.pem() }

// Env returns the variables that go with the rules: mirrors, and placeholders.
func (g *Gateway) Env() map[string]string {
	if !g.HasRules() {
		return map[string]string{"PIP_RETRIES": "0", "NPM_CONFIG_FETCH_RETRIES": "0"} // or they wait for a network to come
	}
	return maps.Clone(g.policy.env)
}

// Loopback returns the addresses of the host's loopback that rules name.
func (g *Gateway) Loopback() (all []netip.AddrPort) {
	for _, r := range g.policy.rules {
		for _, port := range r.Ports {
			if r.Range.IsSingleIP() && r.Range.Addr().IsLoopback() {
				all = append(all, netip.AddrPortFrom(r.Range.Addr(), port))
			}
		}
	}
	return all
}

// begin reports whether the gateway still takes work. If so, call busy.Done.
func (g *Gateway) begin() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.busy.Add(1)
	return true
}

// Delivered reports whether the given number of open streams from the guest are all
// connections that have nothing left to send.
func (g *Gateway) Delivered(open int) bool { return g.quiet.Load() >= int64(open) }

// Denied returns the latest decisions against the guest, oldest first.
func (g *Gateway) Denied(most int) []receipt.Decision { return g.log.latestDenied(most) }

// A Report is what a gateway did.
type Report struct {
	receipt.Network
	Bytes, Requests               int64
	BytesReached, RequestsReached bool
}

// Secrets names those of the contract's rules, and those of a grant that have been used.
func (g *Gateway) Secrets() []string {
	g.log.mu.Lock()
	defer g.log.mu.Unlock()
	names := slices.AppendSeq([]string{}, maps.Keys(g.log.secrets))
	for _, r := range g.policy.rules {
		if r.secret != nil {
			names = append(names, r.secret.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Revoke breaks off every connection, and takes no more. It does not wait.
func (g *Gateway) Revoke() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.end()
}

// Close ends every connection. The channel to the guest must be closed first.
func (g *Gateway) Close() *Report {
	g.Revoke()
	g.busy.Wait()

	b := &g.budget
	b.mu.Lock() // a transport may still be closing
	defer b.mu.Unlock()
	report := &Report{Network: g.log.network(), Bytes: b.bytes, Requests: b.requests, BytesReached: b.bytesReached, RequestsReached: b.requestsReached}
	if report.Access = "none"; g.HasRules() || g.log.allowed > 0 {
		report.Access = "rules"
	}
	return report
}
