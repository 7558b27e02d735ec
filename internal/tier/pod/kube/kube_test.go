package kube

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
)

// configure writes a kubeconfig for a server of the test's, with more settings for its cluster and its user.
func configure(t *testing.T, handler http.HandlerFunc, cluster, user string) (*Client, error) {
	t.Helper()
	server, dir := httptest.NewTLSServer(handler), t.TempDir()
	t.Cleanup(server.Close)
	for name, content := range map[string]string{
		"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
		"config": fmt.Sprintf(`
current-context: here
contexts: [{name: other, context: {cluster: other}}, {name: here, context: {cluster: c, user: u}}]
clusters: [{name: other, cluster: {server: "https://other.invalid"}}, {name: c, cluster: {server: %q, certificate-authority: ca.pem, %s}}]
users: [{name: u, user: {token: secret, %s}}]`, server.URL, cluster, user),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("KUBECONFIG", filepath.Join(dir, "config"))
	return New("ns")
}

func serve(t *testing.T, handler http.HandlerFunc) *Client {
	t.Helper()
	c, err := configure(t, handler, "", "")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestNoSettingIsIgnored(t *testing.T) {
	for name, c := range map[string][2]string{
		"insecure-skip-tls-verify": {"insecure-skip-tls-verify: true", ""},
		"exec":                     {"", "exec: {command: helper}"},
		`"as"`:                     {"", "as: someone"},
		"client-key-data":          {"", "client-key-data: '?'"},
	} {
		if _, err := configure(t, nil, c[0], c[1]); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestTheTokenFollowsNoRedirect(t *testing.T) {
	var requests atomic.Int32
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1); r.Header.Get("Authorization") == "Bearer secret" {
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		}
	})
	_, listed := c.NetworkPolicies(t.Context())
	if _, err := c.Attach(t.Context(), "p", "c"); Code(listed) != http.StatusFound || err == nil || requests.Load() != 2 {
		t.Errorf("got %v and %v after %d requests", listed, err, requests.Load())
	}
}

func TestAwaitOutlastsABrokenWatch(t *testing.T) {
	replies := make(chan string, 4)
	const there = `{"items": [{"status": {"phase": "Running"}}]}`
	for _, reply := range []string{there, `{"type": "ERROR", "object": {}}`, there, `{"type": "MODIFIED", "object": {}} {"type": "DELETED", "object": {}}`} {
		replies <- reply
	}
	c := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, <-replies) })
	if pod, err := c.Await(t.Context(), "p", func(pod *Pod) bool { return pod == nil }); pod != nil || err != nil || len(replies) > 0 {
		t.Errorf("got %v and %v, with %d replies to come", pod, err, len(replies))
	}
}

func TestAStreamKeepsItsChannelsApart(t *testing.T) {
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer func() { _ = conn.CloseNow() }()
		_, sent, _ := conn.Read(r.Context())
		for _, message := range []string{"", "\x01", "\x01a", "\x02" + strings.Repeat("e", 1<<20), "\x03status", "\x01" + string(sent)} {
			_ = conn.Write(r.Context(), websocket.MessageBinary, []byte(message))
		}
	})
	stream, err := c.Attach(t.Context(), "p", "c")
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	_, _ = io.WriteString(stream, "b")
	if got, _ := io.ReadAll(stream); string(got) != "a\x00b" || len(stream.Words()) != mostWords || !stream.Broken() {
		t.Errorf("stdout is %q, stderr has %d bytes, and broken is %v", got, len(stream.Words()), stream.Broken())
	}
}

func TestOnlyARaceForTheQuotaIsTriedAgain(t *testing.T) {
	var calls atomic.Int32
	c := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusConflict)
		fmt.Fprintf(w, `{"message": %q}`, []string{"the pod already exists", "Operation cannot be fulfilled on resourcequotas"}[calls.Add(1)%2])
	})
	if _, err := c.Create(t.Context(), "pod"); calls.Load() != 2 || Code(err) != http.StatusConflict {
		t.Errorf("after %d calls: %v", calls.Load(), err)
	}
}
