package kube

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
)

func asPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func selfSigned(t *testing.T, name string) (certificate, key string) {
	t.Helper()
	public, private, err1 := ed25519.GenerateKey(nil)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour)}
	signed, err2 := x509.CreateCertificate(rand.Reader, template, template, public, private)
	encoded, err3 := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(err1, err2, err3); err != nil {
		t.Fatal(err)
	}
	return asPEM("CERTIFICATE", signed), asPEM("PRIVATE KEY", encoded)
}

func TestFilesAreReadAgainAsTheyChange(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/attach") {
			if conn, err := websocket.Accept(w, r, nil); err == nil {
				_ = conn.CloseNow()
			}
			return
		}
		http.Error(w, fmt.Sprintf(`{"message": "%s %s %s"}`, r.Proto, r.TLS.PeerCertificates[0].Subject.CommonName, r.Header.Get("Authorization")), http.StatusForbidden)
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, NextProtos: []string{"h2", "http/1.1"}}
	server.StartTLS()
	defer server.Close()

	dir := t.TempDir()
	write := func(files map[string]string) {
		for name, content := range files {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	first, firstKey := selfSigned(t, "first")
	second, secondKey := selfSigned(t, "second")
	write(map[string]string{"ca": first, "crt": first, "key": firstKey, "token": "one\n", "config": fmt.Sprintf(`
current-context: here
contexts: [{name: here, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: %q, certificate-authority: ca}}]
users: [{name: u, user: {token: unused, tokenFile: token, client-certificate: crt, client-key: key}}]`, server.URL)})
	t.Setenv("KUBECONFIG", filepath.Join(dir, "config"))
	c, err := New("ns")
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		files map[string]string
		want  string
	}{
		{nil, "unknown authority"},
		{map[string]string{"ca": asPEM("CERTIFICATE", server.Certificate().Raw)}, "HTTP/2.0 first Bearer one"},
		{map[string]string{"token": "", "crt": second}, "HTTP/2.0 first Bearer one"},
		{map[string]string{"token": "two", "key": secondKey}, "HTTP/2.0 second Bearer two"},
	} {
		write(step.files)
		if _, err := c.NetworkPolicies(t.Context()); err == nil || !strings.HasSuffix(err.Error(), step.want) {
			t.Errorf("got %v, want %s", err, step.want)
		}
	}
	// It needs HTTP/1, of a server that has been speaking HTTP/2.
	if stream, err := c.Attach(t.Context(), "p", "c"); err != nil {
		t.Error(err)
	} else {
		_ = stream.Close()
	}

	for name, want := range map[string]string{"ca": "not a certificate", "token": "has no token", "key": "certificate and key"} {
		write(map[string]string{"ca": first, "token": "one", "key": secondKey})
		write(map[string]string{name: ""})
		if _, err := New("ns"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("an empty %s gave %v", name, err)
		}
	}
}
