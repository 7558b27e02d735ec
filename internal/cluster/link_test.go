package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/cluster/clusterkey"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func linkOf(t *testing.T, secret string) *Link {
	t.Helper()
	key, err := clusterkey.New(strings.Repeat(secret, 32))
	check(t, err)
	l, err := NewLink(secret, key)
	check(t, err)
	return l
}

func listen(t *testing.T, l *Link, next http.HandlerFunc) *Peer {
	t.Helper()
	listener, err := Listen("127.0.0.1:0")
	check(t, err)
	server := &http.Server{Handler: l.Handler(next), ErrorLog: quiet}
	go server.Serve(l.Secure(listener)) //nolint:errcheck // It is closed below.
	t.Cleanup(func() { check(t, server.Close()) })
	p := &Peer{Replica: store.Replica{Address: listener.Addr().String()}}
	p.life, p.end = context.WithCancel(t.Context())
	return p
}

// front returns the URL of a replica that forwards all to another.
func front(t *testing.T, l *Link, to *Peer) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := l.Forward(w, r, &Elsewhere{To: to, Full: true}); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

const double Call[int, int] = "double"

func TestEachEndMustHaveTheKey(t *testing.T) {
	var asked atomic.Int64
	serve := func(l *Link) *Peer {
		double.Answer(l, func(_ context.Context, n int) (int, error) { asked.Add(1); return 2 * n, nil })
		return listen(t, l, nil)
	}
	// These two check nothing themselves.
	intruder, impostor := linkOf(t, "x"), linkOf(t, "x")
	intruder.secure.VerifyConnection, impostor.secure.VerifyConnection = nil, nil
	nameless := linkOf(t, "x")
	nameless.secure.VerifyConnection, nameless.secure.Certificates = nil, []tls.Certificate{}

	replica := serve(linkOf(t, "a"))
	for _, stranger := range []*Link{intruder, nameless} {
		if _, err := double.Ask(t.Context(), stranger, replica, 1); err == nil {
			t.Error("a stranger was answered")
		}
	}
	if _, err := double.Ask(t.Context(), linkOf(t, "a"), serve(impostor), 1); !errors.Is(err, ErrUnreached) || asked.Load() != 0 {
		t.Errorf("an impostor was called, or a stranger heard: %v", err)
	}
	if n, err := double.Ask(t.Context(), linkOf(t, "a"), replica, 21); n != 42 {
		t.Errorf("a replica got %d: %v", n, err)
	}
}

func TestAClientCannotSpeakAsAReplica(t *testing.T) {
	l := linkOf(t, "a")
	double.Answer(l, func(context.Context, int) (int, error) { return 0, errors.New("it was taken for a call") })
	url := front(t, l, listen(t, l, func(w http.ResponseWriter, r *http.Request) {
		host, _, _ := net.SplitHostPort(r.RemoteAddr)
		if host != "127.0.0.1" || r.TLS != nil || strings.Join(Declined(r.Context()), " ") != "a" || r.Header.Get(viaHeader)+r.Header.Get(clientHeader) != "" {
			t.Errorf("it came from %s by way of %v, with %v", r.RemoteAddr, Declined(r.Context()), r.Header)
		}
		w.WriteHeader(http.StatusTeapot)
	}))
	r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/double", strings.NewReader("1"))
	check(t, err)
	r.Header = http.Header{viaHeader: {""}, clientHeader: {"192.0.2.1:1"}, tlsHeader: {"true"}, "Connection": {viaHeader + ", " + clientHeader}}
	reply, err := http.DefaultClient.Do(r)
	check(t, err)
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusTeapot {
		t.Errorf("got %s", reply.Status)
	}
}

func TestAStreamEndsWithItsReplica(t *testing.T) {
	l := linkOf(t, "a")
	to := listen(t, l, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	reply, err := http.Get(front(t, l, to))
	check(t, err)
	defer reply.Body.Close()
	to.end()
	if _, err := io.ReadAll(reply.Body); err == nil {
		t.Error("a part was taken for the whole")
	}
}

func TestAnAnswerDoesNotWaitForABodyThatHasStalled(t *testing.T) {
	l := linkOf(t, "a")
	url := front(t, l, listen(t, l, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "close")
		http.Error(w, "no", http.StatusUnauthorized)
	}))
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	check(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 10000000\r\n\r\n"+strings.Repeat("x", 100_000))
	check(t, errors.Join(err, conn.SetDeadline(time.Now().Add(time.Minute))))
	if answer, err := io.ReadAll(conn); !strings.HasPrefix(string(answer), "HTTP/1.1 401") || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %q: %v", answer, err)
	}
}
