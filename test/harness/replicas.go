//go:build linux

package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/hotcell-sandbox/hotcell/test/netlab"
)

// A Replica is a server with a network namespace and a state directory of its own.
type Replica struct {
	*Server
	Caller *Caller
	Host   *netlab.Host
	Name   string

	flags []string
}

// NewReplica starts one, which has the caller's variables and so its database and its bucket.
func (c *Caller) NewReplica(name string, flags ...string) *Replica {
	c.t.Helper()
	if Need(c.t, "ip"); os.Geteuid() != 0 {
		Missing(c.t, "root, to give each replica a network")
	}
	host, err := netlab.NewHost()
	Must(c.t, err)
	c.t.Cleanup(func() { Must(c.t, host.Close()) })
	r := &Replica{Caller: new(*c), Host: host, Name: name, flags: append([]string{"--replica", name, "--peer-listen", host.Address + ":7071"}, flags...)}
	r.Caller.State, r.Caller.network = c.State+"-"+name, host.Path
	// It starts with what the caller has installed.
	if err := os.CopyFS(r.Caller.State+"/languages", os.DirFS(c.State+"/languages")); !errors.Is(err, fs.ErrNotExist) {
		Must(c.t, err)
	}
	r.Start()
	return r
}

// Start starts it again, with the same state directory.
func (r *Replica) Start() {
	r.Caller.t.Helper()
	r.Server = r.Caller.serve(r.flags...)
}

// serveReplicas is [Caller.Serve] for three, behind a balancer. The first stands for all.
func (c *Caller) serveReplicas(flags ...string) *Server {
	c.t.Helper()
	if c.UID != os.Geteuid() {
		c.t.Skip("HOTCELL_TEST_SHARED is replicas, and only root enters their networks")
	}
	shared := new(*c)
	shared.Env = slices.Concat(c.Env, c.sharedDatabase(), SharedBucket(c.t).Env(c.bucketPrefix()))
	var all []*Replica
	for i := range 3 {
		all = append(all, shared.NewReplica(fmt.Sprint("replica-", i), flags...))
	}
	s := new(*all[0].Server)
	s.URL, s.Key = Balance(c.t, all), s.NewKey("default")
	return s
}

// Balance returns the URL of a balancer that gives each request to the next replica. It calls from within
// that one's network, so a replica may listen on its loopback.
func Balance(t testing.TB, all []*Replica) string {
	var proxies []http.Handler
	for _, r := range all {
		target, err := url.Parse(r.URL)
		Must(t, err)
		transport := &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 100, DialContext: func(_ context.Context, network, address string) (conn net.Conn, err error) {
			err = r.Host.Do(func() (err error) { conn, err = net.Dial(network, address); return err })
			return conn, err
		}}
		t.Cleanup(transport.CloseIdleConnections)
		proxies = append(proxies, &httputil.ReverseProxy{
			Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
			Rewrite: func(p *httputil.ProxyRequest) {
				p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = target.Scheme, target.Host, p.In.URL.RawQuery
			},
		})
	}
	var turn atomic.Int64
	balancer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		proxies[int(turn.Add(1))%len(proxies)].ServeHTTP(w, r)
	}))
	t.Cleanup(func() { balancer.CloseClientConnections(); balancer.Close() })
	return balancer.URL
}
