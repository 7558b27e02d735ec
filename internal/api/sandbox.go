//go:build linux

package api

import (
	"cmp"
	"crypto/subtle"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/api/code"
	"github.com/hotcell-sandbox/hotcell/internal/api/console"
	"github.com/hotcell-sandbox/hotcell/internal/api/envd"
	"github.com/hotcell-sandbox/hotcell/internal/api/ports"
	"github.com/hotcell-sandbox/hotcell/internal/api/rest"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// An address is a port of a sandbox.
type address struct {
	id   string
	port uint16
	// byHeaders is set if the request's host is the server's own, and so the console's.
	byHeaders bool
}

// addressOf returns the port that a request names, by a Host of PORT-ID.DOMAIN or by two
// headers. It is nil for a request to the server itself.
func addressOf(r *http.Request) (*address, error) {
	label, _, _ := strings.Cut(strings.ToLower(r.Host), ".")
	port, id, _ := strings.Cut(label, "-")
	byHeaders := !fleet.IsID(id)
	if byHeaders {
		if id, port = r.Header.Get("E2b-Sandbox-Id"), r.Header.Get("E2b-Sandbox-Port"); id == "" && port == "" {
			return nil, nil
		}
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 || id == "" {
		return nil, rest.Malformed("a sandbox's port is named by a host of PORT-ID.DOMAIN, or by both E2b-Sandbox-Id and E2b-Sandbox-Port")
	}
	return &address{id[:min(len(id), 100)], uint16(number), byHeaders}, nil
}

func same(given, token string) bool {
	return subtle.ConstantTimeCompare([]byte(given), []byte(token)) == 1
}

func (h *handler) serveSandbox(w http.ResponseWriter, r *http.Request, to *address) error {
	b, err := h.fleet.Locate(r.Context(), "", to.id)
	if err != nil {
		return err
	} else if b != nil {
		r = r.WithContext(b.Within(r.Context()))
	}
	switch {
	case b == nil:
		h.record(r, suspect{sandbox: to.id}, http.StatusBadGateway, supervisor.ErrGone)
		w.Header().Set("Connection", "close")
		ports.Fail(w, http.StatusBadGateway, to.id, rest.SandboxGone)
	case to.port == fleet.CommandPort:
		return h.serveCommands(w, r, b)
	case (h.exposed || b.Inbound.Private || to.port == fleet.InterpreterPort) && !same(r.Header.Get("E2B-Traffic-Access-Token"), b.TrafficToken):
		err := errors.New("this port needs the sandbox's trafficAccessToken, in the header E2B-Traffic-Access-Token")
		h.record(r, suspect{sandbox: b.ID}, http.StatusForbidden, err)
		w.Header().Set("Connection", "close")
		ports.Fail(w, http.StatusForbidden, b.ID, err.Error())
	case to.port == fleet.InterpreterPort:
		return h.serveCode(w, r, b)
	default:
		// Apart from its commands, which a flood of visitors must not crowd out.
		return h.enter(w, r, b, "ports of sandbox ", func(session *supervisor.Session) {
			console.DropSession(r.Header)
			ports.Serve(w, r, session, ports.Target{
				Sandbox: b.ID, Port: to.port, Inert: to.byHeaders, Tokens: []string{b.AccessToken, b.TrafficToken},
				TLS:  slices.Contains(b.Inbound.TLSPorts, to.port),
				Host: strings.ReplaceAll(b.Inbound.Host, "${PORT}", strconv.Itoa(int(to.port))),
			})
		})
	}
	return nil
}

var errAccessToken = errors.New("X-Access-Token is missing, or is not this sandbox's: connect to it to get one")

func (h *handler) serveCommands(w http.ResponseWriter, r *http.Request, b *fleet.Sandbox) error {
	token, err := r.Header.Get("X-Access-Token"), error(nil)
	if token == "" && r.URL.Path == "/files" {
		err = envd.SignatureOf(r).Check(b.AccessToken)
	} else if !same(token, b.AccessToken) {
		err = errAccessToken
	}
	if err != nil {
		h.turnAway(w, r, suspect{sandbox: b.ID}, rest.Errorf(http.StatusUnauthorized, "%v", err))
		return nil
	} else if r, err = withCaller(r, ""); err != nil {
		h.refuse(w, r, suspect{b.Tenant, b.ID}, err)
		return nil
	}
	if !envd.PassesOn(r) {
		defer h.kept.charge(b.Tenant, r).release()
	}
	return h.enter(w, r, b, "sandbox ", func(session *supervisor.Session) {
		h.envd.Serve(w, r, session, func(status int, err error) { h.record(r, suspect{b.Tenant, b.ID}, status, err) })
	})
}

// serveCode serves one who has the traffic token. That may have been given to the visitors of a
// port, so a cell takes the access token too. E2B's clients do not send it for contexts.
func (h *handler) serveCode(w http.ResponseWriter, r *http.Request, b *fleet.Sandbox) error {
	if code.RunsCode(r) && !same(r.Header.Get("X-Access-Token"), b.AccessToken) {
		h.turnAway(w, r, suspect{sandbox: b.ID}, rest.Errorf(http.StatusUnauthorized, "%v", errAccessToken))
		return nil
	}
	r, err := withCaller(r, "")
	if err != nil {
		h.refuse(w, r, suspect{b.Tenant, b.ID}, err)
		return nil
	}
	kind, body := "sandbox ", new(keptBody)
	if code.RunsCode(r) {
		body = h.kept.charge(b.Tenant, r)
		defer body.release()
	} else {
		// A visitor must crowd out neither its commands nor its tenant.
		kind, r.Body = "contexts of sandbox ", http.MaxBytesReader(w, r.Body, code.MaxContextBody)
	}
	return h.enter(w, r, b, kind, func(session *supervisor.Session) {
		if err := h.code.Serve(w, r, session); err != nil {
			err = cmp.Or(body.refusal, err)
			h.record(r, suspect{b.Tenant, b.ID}, rest.Status(err), err)
			code.Fail(w, err)
		}
	})
}

// enter serves a request that has a right to the sandbox, waking it if need be.
func (h *handler) enter(w http.ResponseWriter, r *http.Request, b *fleet.Sandbox, kind string, serve func(*supervisor.Session)) error {
	done, err := h.pace.admit(kind+b.ID, maxInFlight)
	if err != nil {
		h.refuse(w, r, suspect{b.Tenant, b.ID}, err)
		return nil
	}
	defer done()
	session, err := b.Wake(r.Context())
	if session != nil {
		serve(session)
	} else if err == nil {
		h.record(r, suspect{b.Tenant, b.ID}, http.StatusBadGateway, supervisor.ErrPaused)
		ports.Fail(w, http.StatusBadGateway, b.ID, rest.SandboxGone)
	}
	return err
}

// serveSigned finds the sandbox for a signed URL, which does not name one.
func (h *handler) serveSigned(w http.ResponseWriter, r *http.Request) error {
	// The search takes a hash for each sandbox, and anyone can ask for it.
	done, err := h.pace.admit("address "+peerOf(r.RemoteAddr).String(), maxInFlight)
	if err != nil {
		return err
	}
	claim := signed{r.Method, r.URL.RawQuery}
	signer := h.signer(claim)
	if done(); signer != nil {
		return h.serveCommands(w, r.WithContext(signer.Within(r.Context())), signer)
	}
	return cmp.Or(seek(r.Context(), h, seekSigner, claim), rest.Errorf(http.StatusUnauthorized, "%v", envd.ErrSignature))
}

// signed is all of a request that its signature covers.
type signed struct{ Method, Query string }

func (h *handler) signer(claim signed) (signer *fleet.Sandbox) {
	signature := envd.SignatureOf(&http.Request{Method: claim.Method, URL: &url.URL{RawQuery: claim.Query}})
	for _, b := range h.fleet.All() {
		if !errors.Is(signature.Check(b.AccessToken), envd.ErrSignature) {
			signer = b
		}
	}
	return signer
}
