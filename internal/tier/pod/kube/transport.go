package kube

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

// A source is a value, or else the file that has it.
type source struct{ value, file string }

func (s source) read() (string, error) {
	if s.value != "" || s.file == "" {
		return s.value, nil
	}
	content, err := os.ReadFile(s.file)
	return string(content), err
}

// An access is the way in to an API server.
type access struct {
	serverName                         string
	token, authority, certificate, key source
}

// An identity is the part of an access that goes into TLS, as PEM.
type identity struct{ authority, certificate, key string }

// A transport reads its files at each request, since Kubernetes replaces all of them in time.
type transport struct {
	access

	mu       sync.Mutex
	bearer   string
	identity identity
	http     *http.Transport
}

// RoundTrip implements [http.RoundTripper].
func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.mu.Lock()
	_ = t.refresh() // files may be halfway through a change, and what they held before still serves
	bearer, trips := t.bearer, t.http
	t.mu.Unlock()
	request = request.Clone(request.Context())
	if request.Header.Set("User-Agent", "hotcell"); bearer != "" {
		request.Header.Set("Authorization", "Bearer "+bearer)
	}
	return trips.RoundTrip(request)
}

func (t *transport) refresh() error { return errors.Join(t.refreshToken(), t.refreshTLS()) }

func (t *transport) refreshToken() error {
	bearer, err := t.token.read()
	if bearer = strings.TrimSpace(bearer); bearer != "" {
		t.bearer = bearer
	} else if err == nil && t.token.file != "" {
		err = fmt.Errorf("%s has no token", t.token.file)
	}
	return err
}

func (t *transport) refreshTLS() error {
	authority, err1 := t.authority.read()
	certificate, err2 := t.certificate.read()
	key, err3 := t.key.read()
	now := identity{authority, certificate, key}
	if err := cmp.Or(err1, err2, err3); err != nil || t.http != nil && now == t.identity {
		return err
	}
	config := &tls.Config{ServerName: t.serverName, MinVersion: tls.VersionTLS12}
	// By what is named and not by what was read, or an empty file would bring in the host's authorities.
	if t.authority != (source{}) {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(authority)) {
			return errors.New("the cluster's certificate authority is not a certificate in PEM")
		}
	}
	if t.certificate != (source{}) || t.key != (source{}) {
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
		if err != nil {
			return fmt.Errorf("the client's certificate and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if t.http != nil {
		t.http.CloseIdleConnections()
	}
	t.identity, t.http = now, &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: patience}).DialContext,
		TLSClientConfig: config, TLSHandshakeTimeout: 10 * time.Second, IdleConnTimeout: 90 * time.Second, MaxIdleConnsPerHost: 25,
		// Requests share a connection, so one that has died silently must be found out.
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: patience},
	}
	return nil
}
