package egress

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"testing"
	"time"
)

// verifyLeaf checks an authority's certificate for host, as a client that wants name would.
func verifyLeaf(t *testing.T, a *authority, trusted []byte, host, name string, after time.Duration) (*x509.Certificate, error) {
	leaf, err := a.leaf(host)
	check(t, err)
	parsed, err := x509.ParseCertificate(leaf.Certificate[0])
	check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(trusted)
	_, err = parsed.Verify(x509.VerifyOptions{Roots: roots, DNSName: name, CurrentTime: time.Now().Add(after)})
	return parsed, err
}

func testAuthority(t *testing.T, lifetime time.Duration) *authority {
	a, err := newAuthority(lifetime)
	check(t, err)
	return a
}

func TestLeafServesOneHostInOneSandbox(t *testing.T) {
	a, other := testAuthority(t, time.Minute), testAuthority(t, time.Minute)
	for _, host := range []string{"a.test", "192.0.2.1", "2001:db8::1"} {
		leaf, err := verifyLeaf(t, a, a.pem(), host, host, 0)
		check(t, err)
		if len(leaf.AuthorityKeyId) == 0 || !bytes.Equal(leaf.AuthorityKeyId, a.certificate.SubjectKeyId) {
			t.Errorf("%s cites the key %x, want %x", host, leaf.AuthorityKeyId, a.certificate.SubjectKeyId)
		}
		if leaf.IsCA || a.key.PublicKey.Equal(leaf.PublicKey) {
			t.Errorf("%s has the authority's powers", host)
		}
		if _, err := verifyLeaf(t, a, a.pem(), host, "b.test", 0); err == nil {
			t.Errorf("%s passes for another host", host)
		}
		if _, err := verifyLeaf(t, a, other.pem(), host, host, 0); err == nil {
			t.Errorf("%s passes in another sandbox", host)
		}
	}
	if block, rest := pem.Decode(a.pem()); block.Type != "CERTIFICATE" || len(rest) > 0 {
		t.Errorf("the sandbox gets more than a certificate: %s", a.pem())
	}
}

func TestAuthorityEndsSoonAfterTheSandbox(t *testing.T) {
	for timeout, lifetime := range map[time.Duration]time.Duration{5 * time.Hour: 5 * time.Hour, -1: 30 * 24 * time.Hour} {
		a := testAuthority(t, timeout)
		for after, valid := range map[time.Duration]bool{-time.Minute: true, lifetime: true, lifetime + 2*time.Hour: false} {
			if _, err := verifyLeaf(t, a, a.pem(), "a.test", "a.test", after); (err == nil) != valid {
				t.Errorf("with a timeout of %v, after %v: %v", timeout, after, err)
			}
		}
	}
}

func TestLeavesAreKeptWithinABound(t *testing.T) {
	a := testAuthority(t, time.Minute)
	for i := range maxLeaves + 1 {
		host := fmt.Sprintf("n%d.test", i)
		leaf, err := a.leaf(host)
		check(t, err)
		if again, _ := a.leaf(host); again != leaf || len(a.leaves) > maxLeaves {
			t.Fatalf("%s was kept: %t, among %d", host, again == leaf, len(a.leaves))
		}
	}
}

func TestWhatASnapshotTrustsStillVouches(t *testing.T) {
	saved, restored := &Gateway{authority: testAuthority(t, time.Minute)}, new(Gateway)
	check(t, restored.Inherit(saved.AuthorityKey(), 1000*time.Hour))
	_, err := verifyLeaf(t, restored.authority, saved.Authority(), "a.test", "a.test", 999*time.Hour)
	check(t, err)
}
