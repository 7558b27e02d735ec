//go:build linux

package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"time"
)

// makeCredentials writes one self-signed certificate for all that speak TLS, and a
// kubeconfig each for the administrator and the node.
func (c *Cluster) makeCredentials() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		// The kubelet sees this name and group when the API server calls it.
		Subject:     pkix.Name{CommonName: "rig", Organization: []string{"system:masters"}},
		IPAddresses: []net.IP{net.ParseIP(HostAddress), net.ParseIP(ServiceAddress), net.ParseIP(NodeAddress)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(0, 1, 0),
	}
	certificate, err1 := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, err2 := x509.MarshalECPrivateKey(key)
	err = errors.Join(err1, err2,
		os.WriteFile(c.path("certificate.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600),
		os.WriteFile(c.path("key.pem"), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private}), 0o600))
	if err != nil {
		return err
	}
	var tokens []byte
	for _, who := range []struct{ file, user, group string }{
		{"admin", "admin", "system:masters"},
		{"node", "system:node:" + Node, "system:nodes"},
	} {
		token := rand.Text()
		tokens = fmt.Appendf(tokens, "%s,%s,%[2]s,%s\n", token, who.user, who.group)
		if err := c.writeKubeconfig(c.path(who.file+".kubeconfig"), token); err != nil {
			return err
		}
	}
	return os.WriteFile(c.path("tokens.csv"), tokens, 0o600)
}

func (c *Cluster) writeKubeconfig(path, token string) error {
	certificate, err := os.ReadFile(c.path("certificate.pem"))
	if err != nil {
		return err
	}
	return os.WriteFile(path, fmt.Appendf(nil, `apiVersion: v1
kind: Config
clusters: [{name: rig, cluster: {server: "https://%s", certificate-authority-data: %q}}]
users: [{name: rig, user: {token: %q}}]
contexts: [{name: rig, context: {cluster: rig, user: rig}}]
current-context: rig
`, HostAddress, base64.StdEncoding.EncodeToString(certificate), token), 0o600)
}
