//go:build linux

package netlab

import (
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"time"
)

// StartWeb makes a small internet, for the life of the program, and has it trusted by way
// of a file in dir. On every address, ports 80, 443 and 8080 answer:
//
//	/        "hello"
//	/echo    the request's Authorization
//	/digest  the SHA-256 of that, which no masking hides
//	/stream  a line now and then, without end
//
// public.lab.test is 203.0.113.10, other.lab.test is 198.51.100.10, and private.lab.test
// is 10.1.2.3.
func StartWeb(dir string) (*Authority, error) {
	dns, err := StartDNS()
	if err != nil {
		return nil, err
	}
	for name, address := range map[string]string{"public": "203.0.113.10", "other": "198.51.100.10", "private": "10.1.2.3"} {
		dns.Set(name+".lab.test", netip.MustParseAddr(address))
	}
	authority, err := NewAuthority("the lab's authority")
	if err != nil {
		return nil, err
	}
	certificate, err := authority.Issue(24*time.Hour, "*.lab.test")
	bundle := filepath.Join(dir, "authority.pem")
	if err := errors.Join(err, os.WriteFile(bundle, authority.PEM(), 0o644), os.Chmod(bundle, 0o644), os.Setenv("SSL_CERT_FILE", bundle)); err != nil {
		return nil, err
	}
	server := &http.Server{Handler: http.HandlerFunc(serveWeb), ErrorLog: log.New(io.Discard, "", 0)}
	for _, port := range []string{":80", ":443", ":8080"} {
		listener, err := Listen("0.0.0.0" + port)
		if err != nil {
			return nil, err
		} else if port == ":443" {
			listener = tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}})
		}
		go server.Serve(listener) //nolint:errcheck // It ends with the program.
	}
	return authority, nil
}

func serveWeb(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/echo":
		_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	case "/digest":
		_, _ = fmt.Fprintf(w, "%x", sha256.Sum256([]byte(r.Header.Get("Authorization"))))
	case "/stream":
		for err := error(nil); err == nil && r.Context().Err() == nil; time.Sleep(20 * time.Millisecond) {
			_, _ = io.WriteString(w, "more\n")
			err = http.NewResponseController(w).Flush()
		}
	default:
		_, _ = io.WriteString(w, "hello")
	}
}
