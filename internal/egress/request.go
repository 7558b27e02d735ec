package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/egress/secret"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/stream"
)

// flushWithin lets a short reply of known length go out in one piece. A stream is
// passed on at once.
const flushWithin = 2 * time.Millisecond

// An exchange is one request and its reply.
type exchange struct {
	*session
	record         *receipt.Decision
	sent, received atomic.Int64
	// written is called once the request is with the server, or never will be.
	written func()
	// filled holds the values of the secrets in a grant's headers, and of those that are leased.
	filled []string
	// connected is set once the request may have reached the server, and answered once that has replied.
	connected, answered bool
	begun               atomic.Bool
	// outcome is the first denial or failure. A body may set it from another goroutine.
	outcome atomic.Pointer[error]
}

func (s *session) serve(w http.ResponseWriter, r *http.Request) {
	if s.served.Store(true); s.refusal != nil {
		w.Header().Set("Connection", "close")
		s.refuse(w, s.refusal)
		return
	}
	e := &exchange{session: s, record: s.c.log.start(s.c.to, receipt.Via(s.scheme()))}
	s.c.quiet.Add(-1)
	e.written = sync.OnceFunc(func() { s.c.quiet.Add(1) })
	defer e.written()
	e.record.Method, e.record.Path = r.Method, r.URL.EscapedPath()
	// Deferred, since a reply that breaks off ends in a panic.
	defer func() {
		var outcome error
		if err := e.outcome.Load(); err != nil {
			outcome = *err
		}
		e.record.Sent, e.record.Received = e.sent.Load(), e.received.Load()
		if e.isUnansweredWrite(r) {
			e.record.Effect = receipt.Unknown
		}
		s.c.log.add(e.record, outcome)
	}()
	select {
	case s.c.proxy().slots <- struct{}{}:
		defer func() { <-s.c.proxy().slots }()
	default:
		e.fail(w, r, errTooMany)
		return
	}
	if err := e.forward(w, r); err != nil {
		e.fail(w, r, err)
	}
}

// forward passes on a request that the rules allow. It follows no redirect: the
// guest does, with a new request.
func (e *exchange) forward(w http.ResponseWriter, r *http.Request) error {
	allowing, err := judge(e.c.rules, e.c.to, r)
	if err != nil {
		return err
	}
	if e.record.Rule = allowing[0].text; !e.c.pace.Allow() {
		return errTooFast
	}
	// Before the lookup, which is itself a message to the outside.
	if err := e.c.budget.request(); err != nil {
		return err
	}
	ctx, cancel := e.context(r)
	defer cancel()
	over, err := e.c.log.open(ctx, e.record)
	if err != nil {
		return err
	}
	defer over()
	granted, secrets, err := e.c.policy.fill(ctx, e.c.to)
	if err != nil {
		return err
	}
	// They are masked in every reply of the host's, and sent only over HTTPS.
	if e.filled = maskable(secrets); e.secure && e.c.policy.headersFor(e.c.to) != nil {
		e.record.Secrets = slices.Sorted(maps.Keys(secrets))
	} else {
		granted = nil
	}
	transport, err := e.transport(ctx, r.ProtoMajor == 2 && !e.secure)
	if err != nil {
		return err
	}
	lent, done, err := e.lend(ctx, cancel, r.Header, granted, allowing)
	defer done()
	if err != nil {
		return err
	}
	// After any other upgrade, such as to h2c, requests would go by unread.
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		r.Header.Del("Upgrade")
	}
	// A proxy is told where to go by this header, which may leave the port out.
	if transport.Proxy != nil && e.c.to.port != 80 {
		r.Host = e.c.to.String()
	}
	// Or the rest of a body would be dropped once the reply has begun.
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 needs no asking
	var mask *secret.Masker
	if e.c.policy.masks(e.c.to) {
		mask = e.masker()
		w = &maskedWriter{w, mask}
	}
	(&httputil.ReverseProxy{
		Rewrite:        func(p *httputil.ProxyRequest) { e.rewrite(p, allowing, granted, lent, mask != nil) },
		ModifyResponse: func(reply *http.Response) error { return e.inspect(reply, mask) },
		ErrorHandler:   e.fail, Transport: transport, FlushInterval: flushWithin, BufferPool: &buffers, ErrorLog: silent(),
	}).ServeHTTP(w, r.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteRequest: func(httptrace.WroteRequestInfo) { e.written() },
		WroteHeaders: func() { e.begun.Store(true) },
		GotConn: func(info httptrace.GotConnInfo) {
			// Over HTTP/2 the transport repeats a request after some resets, which do not show that nothing was done.
			if e.connected, e.record.Address = true, info.Conn.RemoteAddr().String(); e.begun.Load() && isWrite(r.Method) {
				cancel()
			}
		},
	})))
	return nil
}

// context returns one that ends when the guest no longer wants the reply. The server
// takes the end of an HTTP/1 client's writing for that, which it need not be.
func (e *exchange) context(r *http.Request) (context.Context, context.CancelFunc) {
	if r.ProtoMajor != 1 {
		return context.WithCancel(r.Context())
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	stop := context.AfterFunc(r.Context(), func() {
		defer cancel()
		select {
		case <-ctx.Done():
		case <-e.ctx.Done():
		case <-e.c.guest.Closed():
		case <-time.After(lingering):
		}
	})
	return ctx, func() {
		stop()
		cancel()
	}
}

func (e *exchange) rewrite(p *httputil.ProxyRequest, allowing []*rule, granted http.Header, lent map[*credential]secret.Value, masked bool) {
	out := p.Out
	out.URL.Scheme, out.URL.Host, out.URL.User, out.URL.RawQuery = e.scheme(), e.c.to.String(), nil, p.In.URL.RawQuery
	if out.Body != nil {
		out.Body = &counter{out.Body, &e.sent, nil}
	}
	// First, so that a grant can do no more to a request than the guest could.
	maps.Copy(out.Header, granted)
	if mustRead(e.c.rules) {
		for _, name := range overrides {
			out.Header.Del(name)
		}
	}
	if masked {
		// What is compressed cannot be masked. The transport asks for gzip, and undoes it.
		out.Header.Del("Accept-Encoding")
		out.Header.Del("Sec-Websocket-Extensions")
		out.Header.Del("Grpc-Accept-Encoding")
	}
	for _, rule := range allowing {
		if value, has := lent[rule.secret]; has && rule.secret.inject(out.Header, value) {
			e.record.Rule, e.record.Secrets = rule.text, append(e.record.Secrets, rule.secret.name)
		}
	}
	// The transport repeats a write that has one of these, spelled just so, if its connection breaks.
	for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values, has := out.Header[name]; has {
			delete(out.Header, name)
			out.Header[strings.ToLower(name)] = values
		}
	}
}

func (e *exchange) isUnansweredWrite(r *http.Request) bool {
	return e.connected && !e.answered && isWrite(r.Method)
}

func isWrite(method string) bool {
	return method != http.MethodGet && method != http.MethodHead && method != http.MethodOptions
}

func (e *exchange) inspect(reply *http.Response, mask *secret.Masker) error {
	e.answered, e.record.Status = true, reply.StatusCode
	socket, upgraded := reply.Body.(io.ReadWriteCloser)
	upgraded = upgraded && reply.StatusCode == http.StatusSwitchingProtocols
	if mask != nil {
		if err := maskReply(mask, reply, upgraded); err != nil {
			return err
		}
	}
	if reply.Body = (&counter{reply.Body, &e.received, e.note}); upgraded {
		reply.Body = struct {
			io.ReadCloser
			io.Writer
		}{reply.Body, stream.WriterFunc(func(p []byte) (int, error) {
			e.sent.Add(int64(len(p)))
			return socket.Write(p)
		})}
	}
	return nil
}

// note keeps the first error that is not just the guest's leaving.
func (e *exchange) note(err error) error {
	if _, denied := errors.AsType[*denial](err); !denied && !errors.Is(err, context.Canceled) {
		// A server's malformed reply is quoted in the error, and may be an echo.
		err = errors.New(e.masker().Text(plain(err).Error()))
	}
	if !errors.Is(err, context.Canceled) && e.record.Status != http.StatusSwitchingProtocols {
		e.outcome.CompareAndSwap(nil, &err)
	}
	return err
}

func (e *exchange) fail(w http.ResponseWriter, r *http.Request, err error) {
	if err = e.note(err); e.isUnansweredWrite(r) {
		err = fmt.Errorf("%w; the request may have arrived all the same", err)
	}
	e.record.Status = e.refuse(w, err)
}

// refuse tells the guest why it gets no reply from the server.
func (s *session) refuse(w http.ResponseWriter, err error) (status int) {
	verb, status := "could not reach", http.StatusBadGateway
	if denied, ok := errors.AsType[*denial](err); ok {
		verb, status, err = "denied", http.StatusForbidden, denied
	}
	http.Error(w, fmt.Sprintf("hotcell: %s %s: %v", verb, s.c.to, err), status)
	return status
}

// A counter counts the bytes of a body, and reports a failure to read it.
type counter struct {
	io.ReadCloser
	bytes  *atomic.Int64
	failed func(error) error
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	if c.bytes.Add(int64(n)); err != nil && !errors.Is(err, io.EOF) && c.failed != nil {
		err = c.failed(err)
	}
	return n, err
}
