package image

import (
	"bytes"
	"cmp"
	"encoding/pem"
	"os"
	"slices"
	"strings"
	"sync"
)

// bundlePath holds the authorities of a sandbox that has network rules.
const bundlePath = "/etc/hotcell/ca-bundle.pem"

// systemBundles are where TLS libraries look when no variable says otherwise.
var systemBundles = [...]string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/certs/ca-bundle.crt", "/etc/ssl/cert.pem",
	"/etc/pki/tls/cert.pem", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
}

// trustVariables reach the programs that bring a bundle of their own.
var trustVariables = [...]string{
	"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT",
	"NODE_EXTRA_CA_CERTS", "DENO_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
}

// Trust makes programs trust an authority, given as PEM, and those that the caller
// does: the ones in $SSL_CERT_FILE, or else the image's, or else the host's.
func (l *Layout) Trust(authority []byte) {
	// Without a bundle there is no other authority.
	rest, _ := os.ReadFile(cmp.Or(os.Getenv("SSL_CERT_FILE"), l.linkHostBundles()))
	if l.Layers != nil {
		rest = l.linkImageBundles(rest)
	}
	if l.Layers != nil || l.Reference != "" {
		for i := 0; i < len(systemBundles) && len(rest) == 0; i++ {
			rest, _ = os.ReadFile(systemBundles[i])
		}
	}
	// First, since some libraries give up at a certificate that they cannot parse.
	l.addUnique(bundlePath, string(authority)+certificatesIn(rest))
	for _, name := range trustVariables {
		l.Env[name] = bundlePath
	}
}

// lastBundle spares a server the same work for each sandbox.
var lastBundle struct {
	sync.Mutex
	file         []byte
	certificates string
}

// certificatesIn leaves out all else, since people keep keys in such files too.
func certificatesIn(file []byte) string {
	lastBundle.Lock()
	defer lastBundle.Unlock()
	if !bytes.Equal(file, lastBundle.file) {
		var certificates strings.Builder
		for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
			if block.Type == "CERTIFICATE" {
				certificates.Write(pem.EncodeToMemory(block))
			}
		}
		lastBundle.file, lastBundle.certificates = file, certificates.String()
	}
	return lastBundle.certificates
}

// linkHostBundles leads the host image's bundles to ours, and returns the host's.
func (l *Layout) linkHostBundles() (system string) {
	for i, e := range l.Entries {
		if slices.Contains(systemBundles[:], e.Path) {
			if e.Kind == BindFile || e.Origin != "" {
				system = cmp.Or(system, e.Origin, e.From)
			}
			l.Entries[i] = Entry{Kind: Link, Path: e.Path, From: bundlePath}
		}
	}
	return system
}

// linkImageBundles leads an OCI image's bundles to ours. It returns the caller's
// authorities if there are any, or else the image's.
func (l *Layout) linkImageBundles(callers []byte) []byte {
	authorities := callers
	if len(authorities) == 0 && l.Env["SSL_CERT_FILE"] != "" {
		authorities, _ = l.Layers.ReadFile(l.Env["SSL_CERT_FILE"], maxEtcFile)
	}
	linked := map[string]bool{}
	for _, name := range systemBundles {
		// Most of the names are links to one file.
		file, info, err := l.Layers.Resolve(name)
		if err != nil || !info.Mode().IsRegular() || linked[file] || file == bundlePath {
			continue
		}
		if linked[file] = true; len(authorities) == 0 {
			authorities, _ = l.Layers.ReadFile(file, maxEtcFile)
		}
		l.replace(Link, file, bundlePath)
	}
	return authorities
}
