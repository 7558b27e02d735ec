package cluster

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/cluster/clusterkey"
)

const (
	dialPatience = 2 * time.Second
	// idleEach is how many connections are kept to each replica.
	idleEach = 64
	// maxCall bounds a call and its answer.
	maxCall = 1 << 20
)

// A Link is the connections among replicas. They are TLS, and each end shows that it has the cluster's key.
type Link struct {
	self      string
	secure    *tls.Config
	transport *http.Transport
	// answers holds an [http.HandlerFunc] for the name of each call.
	answers sync.Map
}

// ErrUnreached is for a replica to which nothing has been sent.
var ErrUnreached = errors.New("it takes no connection")

// NewLink returns that of the replica with an id.
func NewLink(self string, key clusterkey.Key) (*Link, error) {
	private, blank := key.ECDSA(clusterkey.Peering), &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, blank, blank, private.Public(), private)
	if err != nil {
		return nil, err
	}
	l := &Link{self: self, secure: &tls.Config{
		MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true, ClientAuth: tls.RequireAnyClientCert,
		Certificates:       []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		InsecureSkipVerify: true, //nolint:gosec // The key is pinned below, and the handshake proves its possession.
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !private.PublicKey.Equal(state.PeerCertificates[0].PublicKey) {
				return errors.New("the other end does not have the cluster's key")
			}
			return nil
		},
	}}
	dialer := &tls.Dialer{Config: l.secure, NetDialer: &net.Dialer{Timeout: dialPatience, KeepAliveConfig: keepAlive}}
	l.transport = &http.Transport{
		DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, fmt.Errorf("%w: %w", ErrUnreached, err)
			}
			return conn, nil
		},
		DisableCompression: true, MaxIdleConnsPerHost: idleEach, IdleConnTimeout: time.Minute,
	}
	return l, nil
}

// keepAlive finds within seconds that the other end of a quiet connection is gone.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: time.Second, Count: 5}

// Listen opens the port for the other replicas.
func Listen(address string) (net.Listener, error) {
	return (&net.ListenConfig{KeepAliveConfig: keepAlive}).Listen(context.Background(), "tcp", address)
}

// Secure lets only other replicas through a listener.
func (l *Link) Secure(listener net.Listener) net.Listener { return tls.NewListener(listener, l.secure) }

// Handler serves a listener that is [Link.Secure]. It answers calls, and gives next each request that
// has been forwarded, as it first came.
func (l *Link) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(viaHeader) != "" {
			next.ServeHTTP(w, arrive(r))
		} else if answer, known := l.answers.Load(r.URL.Path); known {
			answer.(http.HandlerFunc)(w, r)
		} else {
			http.Error(w, "it is an older hotcell, which has no such call", http.StatusNotFound)
		}
	})
}

// A Call is a question that replicas put to each other. Two releases meet during an upgrade, so its name
// never changes meaning, and its types only gain fields.
type Call[Question, Answer any] string

// Answer says how this replica does.
func (c Call[Q, A]) Answer(l *Link, answer func(context.Context, Q) (A, error)) {
	l.answers.Store("/"+string(c), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var q Q
		var a A
		err := json.NewDecoder(io.LimitReader(r.Body, maxCall)).Decode(&q)
		if err == nil {
			a, err = answer(r.Context(), q)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_ = json.NewEncoder(w).Encode(a) // a caller that has gone cannot be told
	}))
}

// Ask puts it to another.
func (c Call[Q, A]) Ask(ctx context.Context, l *Link, to *Peer, q Q) (a A, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("the replica %s: %w", to.Name, err)
		}
	}()
	ctx, cancel := to.while(ctx)
	defer cancel()
	body, err := json.Marshal(q)
	if err != nil {
		return a, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+to.Address+"/"+string(c), bytes.NewReader(body))
	if err != nil {
		return a, err
	}
	reply, err := l.transport.RoundTrip(request)
	if err != nil {
		return a, err
	}
	defer reply.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(reply.Body, maxCall)); err != nil {
		return a, err
	} else if reply.StatusCode != http.StatusOK {
		return a, errors.New(strings.TrimSpace(string(body)))
	}
	err = json.Unmarshal(body, &a)
	return a, err
}

// AskAll puts it to several at once. An answer is zero where the error has something.
func (c Call[Q, A]) AskAll(ctx context.Context, l *Link, all []*Peer, q Q) ([]A, error) {
	answers, errs := make([]A, len(all)), make([]error, len(all))
	var asking sync.WaitGroup
	for i, to := range all {
		asking.Go(func() { answers[i], errs[i] = c.Ask(ctx, l, to, q) })
	}
	asking.Wait()
	return answers, errors.Join(errs...)
}

// Seek asks several at once, and returns the first that says yes. It fails if none does, and any has not answered.
func Seek[Q any](ctx context.Context, l *Link, c Call[Q, bool], all []*Peer, q Q) (_ *Peer, failure error) {
	type answer struct {
		from *Peer
		yes  bool
		err  error
	}
	// The rest are not broken off, which would close their connections.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dialPatience+time.Second)
	answers := make(chan answer, len(all))
	var asking sync.WaitGroup
	for _, to := range all {
		asking.Go(func() {
			yes, err := c.Ask(ctx, l, to, q)
			answers <- answer{to, yes, err}
		})
	}
	go func() { asking.Wait(); cancel(); close(answers) }()
	for a := range answers {
		if failure = errors.Join(failure, a.err); a.yes {
			return a.from, nil
		}
	}
	return nil, failure
}

// while returns a context that also ends with the replica.
func (p *Peer) while(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(p.life, cancel)
	return ctx, func() { stop(); cancel() }
}
