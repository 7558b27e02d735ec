package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/broker/endpoint"
	"github.com/hotcell-sandbox/hotcell/internal/guest"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/stream"
)

// A connection is one of the guest's.
type connection struct {
	*Gateway
	// ctx ends when the connection is no longer allowed, and with it all that it has dialed.
	ctx    context.Context
	cancel context.CancelFunc
	// policy is the one that was in force when the connection was made.
	policy *policy
	guest  *guest.Conn
	// opening is the guest's side, with the bytes that have been looked at put back.
	opening *opening
	to      destination
	rules   []*rule
	// serverName is the one in a TLS hello, once it is known to agree.
	serverName string
	// delivered is called once all that the guest has sent is passed on.
	delivered func()

	// server is the other side, if dialed is set, and greeting its first read.
	dialed   bool
	server   *upstream
	dialErr  error
	greeting *firstRead
}

// Connect implements [guest.Gateway].
func (g *Gateway) Connect(conn *guest.Conn, to netip.AddrPort) {
	if !g.begin() {
		return
	}
	defer g.busy.Done()
	c := &connection{Gateway: g, guest: conn, opening: &opening{Conn: conn}, to: g.names.destination(to)}
	c.ctx, c.cancel = context.WithCancel(g.ctx)
	defer c.cancel()
	record := g.log.start(c.to, receipt.TCP)
	c.delivered = sync.OnceFunc(func() { g.quiet.Add(1) })
	defer func() {
		c.delivered()
		g.quiet.Add(-1)
		g.forget(c)
	}()
	switch {
	case g.track(c) > MaxConnections:
		g.log.add(record, errTooMany)
	case !g.pace.Allow():
		g.log.add(record, errTooFast)
	case g.calls && to == endpoint.Address():
		c.delivered() // the broker has its own patience
		g.holder.Serve(conn)
	case len(c.policy.rules) == 0:
		g.log.add(record, &denial{reason: "no rule allows it"})
	default:
		c.serve(record)
	}
}

// track gives a connection its policy, and returns how many are open.
func (g *Gateway) track(c *connection) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	c.policy, g.open[c] = g.inForce(), true
	return len(g.open)
}

func (g *Gateway) forget(c *connection) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.open, c)
}

func (c *connection) serve(record *receipt.Decision) {
	defer func() {
		if c.server != nil {
			_ = c.server.Close()
		}
	}()
	var refusal error
	if c.rules, refusal = c.policy.match(c.to); refusal == nil {
		record.Rule = c.rules[0].text
	}
	passable := refusal == nil && !mustRead(c.rules) && c.policy.headersFor(c.to) == nil

	request, serverFirst := c.awaitSpeech(passable, refusal != nil)
	if !serverFirst {
		_ = c.guest.SetReadDeadline(time.Now().Add(patience)) // it never fails
		record.Via = c.opening.protocol(c.to.port)
		if record.Via == receipt.TLS {
			refusal = cmp.Or(refusal, c.checkServerName())
		}
		_ = c.guest.SetReadDeadline(time.Time{})
	}
	switch {
	case refusal != nil:
	case record.Via == receipt.HTTP || record.Via == receipt.TLS && !passable:
		// Each request gets its own decision, and so its own Host check.
		if err := c.serveHTTP(record.Via == receipt.TLS, nil); err != nil {
			c.log.add(record, err)
		}
		return
	case !passable && len(c.opening.seen) == 0:
		return // it left without a word
	case !passable:
		refusal = &denial{reason: "its rules are for HTTP requests, and this is not one"}
	default:
		var over func() bool
		if over, refusal = c.log.open(c.ctx, record); refusal != nil {
			break
		} else if refusal = c.dialOnce(); refusal == nil {
			err := c.tunnel(record, request, serverFirst)
			over()
			c.log.add(record, err)
			return
		}
		over()
	}
	c.log.add(record, refusal)
	if record.Via != receipt.TCP {
		_ = c.serveHTTP(record.Via == receipt.TLS, refusal) // to say why
	}
}

// A firstRead is the wait for one side's first bytes.
type firstRead struct {
	*opening
	done chan struct{}
}

func readFirst(o *opening) *firstRead {
	r := &firstRead{o, make(chan struct{})}
	go func() {
		defer close(r.done)
		_ = o.more() // the next read meets the same end
	}()
	return r
}

// awaitSpeech waits for the guest's first bytes. In some protocols the server speaks
// first, so after a moment of silence the server is dialed, if it may be, and
// listened to as well. serverFirst is set if the guest has not spoken.
func (c *connection) awaitSpeech(passable, denied bool) (request *firstRead, serverFirst bool) {
	request = readFirst(c.opening)
	moment := 20 * time.Millisecond
	switch web := c.to.port == 80 || c.to.port == 443; {
	case !passable && !denied:
		<-request.done
		return request, false
	case web:
		moment = 2 * time.Second
	case denied:
		moment = 250 * time.Millisecond
	}
	silence := time.NewTimer(moment)
	defer silence.Stop()
	select {
	case <-request.done:
		return request, false
	case <-silence.C:
	}
	if denied || c.dialOnce() != nil {
		return request, true
	}
	c.greeting = readFirst(&opening{Conn: c.server})
	select {
	case <-request.done:
		return request, false
	case <-c.greeting.done:
		return request, true
	}
}

func (c *connection) checkServerName() error {
	name, err := c.opening.serverName()
	switch {
	case err != nil:
		return &denial{reason: "its TLS hello is malformed"}
	case name == "" && c.to.name != "":
		return &denial{reason: "its TLS hello names no server"}
	case name != "" && !c.to.is(name):
		c.serverName = name // so that the client gets as far as the reason
		return &denial{reason: fmt.Sprintf("its TLS hello is for another server, %.100q", name)}
	}
	c.serverName = name
	return nil
}

func (c *connection) dialOnce() error {
	if c.dialed {
		return c.dialErr
	}
	var r *route
	if c.dialed, c.dialErr = true, c.budget.request(); c.dialErr == nil {
		r, c.dialErr = c.policy.route(c.ctx, c.to, "https")
	}
	if c.dialErr == nil {
		c.server, c.dialErr = c.dial(c.ctx, c.ctx, r)
	}
	return c.dialErr
}

var buffers = stream.Buffers{Size: 64 << 10}

// tunnel copies both ways, unread, until both have ended or either fails.
func (c *connection) tunnel(record *receipt.Decision, request *firstRead, serverFirst bool) error {
	record.Address = c.server.RemoteAddr().String()
	var failure error
	var once sync.Once
	fail := func(err error) {
		once.Do(func() { failure = err })
		c.guest.Reset()
		_ = c.server.Close()
	}
	var sending sync.WaitGroup
	sending.Go(func() {
		defer c.delivered()
		var out io.Writer = c.server
		if record.Via == receipt.TCP && !serverFirst {
			out = &guard{Writer: out}
		}
		<-request.done
		var err error
		if record.Sent, err = buffers.Copy(out, c.opening); err == nil && c.guest.Whole() {
			err = c.server.CloseWrite()
		} else {
			err = cmp.Or(err, io.EOF)
		}
		if err != nil {
			fail(err)
		}
	})
	var in io.Reader = c.server
	if c.greeting != nil {
		<-c.greeting.done
		in = c.greeting
	}
	var err error
	if record.Received, err = buffers.Copy(c.guest, in); err == nil {
		err = c.guest.CloseWrite()
	}
	if err != nil {
		fail(err)
	}
	sending.Wait()
	// How two programs part is their own affair. Only the gateway's part is recorded.
	if denied, ok := errors.AsType[*denial](failure); ok {
		return denied
	}
	return nil
}
