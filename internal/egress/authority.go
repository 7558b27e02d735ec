package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"sync"
	"time"
)

// An authority signs the certificates with which the gateway ends one sandbox's
// TLS. Only that sandbox trusts it, and those that are restored from its memory.
type authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
	leafKey     func() (*ecdsa.PrivateKey, error)
	// until ends the leaves. The certificate lasts for longer, since a process in a snapshot keeps it.
	until time.Time

	mu     sync.Mutex
	leaves map[string]*tls.Certificate
}

const maxLeaves = 256

// newAuthority returns one whose leaves last a little longer than the sandbox may. A
// negative lifetime, for a sandbox with no timeout, is a month.
func newAuthority(lifetime time.Duration) (*authority, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	return authorityOf(key, lifetime)
}

func newKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// AuthorityKey returns what [Gateway.Inherit] takes, or nil if it has no authority.
func (g *Gateway) AuthorityKey() []byte {
	if g.authority == nil {
		return nil
	}
	key, _ := g.authority.key.Bytes() // it is on a known curve
	return key
}

// Inherit gives a gateway that has not been used the authority that restored processes already trust.
func (g *Gateway) Inherit(raw []byte, lifetime time.Duration) error {
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), raw)
	if err == nil {
		g.authority, err = authorityOf(key, lifetime)
	}
	return err
}

// authorityOf names it after its key, so that any certificate of that key vouches for its leaves.
func authorityOf(key *ecdsa.PrivateKey, lifetime time.Duration) (*authority, error) {
	public, err := key.PublicKey.Bytes()
	if err != nil {
		return nil, err
	} else if lifetime < 0 {
		lifetime = 30 * 24 * time.Hour
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: fmt.Sprintf("hotcell gateway %X", public[1:6])},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(20, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	a := &authority{key: key, until: time.Now().Add(lifetime).Add(time.Hour), leafKey: sync.OnceValues(newKey), leaves: map[string]*tls.Certificate{}}
	// Only the parsed form has the key id, which strict verifiers want leaves to cite.
	a.certificate, err = x509.ParseCertificate(der)
	return a, err
}

func (a *authority) pem() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate.Raw})
}

// leaf returns a certificate for a name or an address.
func (a *authority) leaf(host string) (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if leaf := a.leaves[host]; leaf != nil {
		return leaf, nil
	}
	key, err := a.leafKey()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"hotcell gateway"}},
		NotBefore: a.certificate.NotBefore, NotAfter: a.until, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if address := net.ParseIP(host); address != nil {
		template.IPAddresses = []net.IP{address}
	} else {
		template.DNSNames = []string{host}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	if len(a.leaves) == maxLeaves {
		clear(a.leaves)
	}
	a.leaves[host] = &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	return a.leaves[host], nil
}
