package image

import (
	"encoding/pem"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func pemBlock(kind, content string) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: []byte(content)}))
}

func TestTrustMakesOneBundleOfCertificatesAlone(t *testing.T) {
	dir := t.TempDir()
	gateway, system := pemBlock("CERTIFICATE", "gateway"), pemBlock("CERTIFICATE", "system")
	first, second := pemBlock("CERTIFICATE", "first"), pemBlock("CERTIFICATE", "second")
	systemFile, ownFile := filepath.Join(dir, "system"), filepath.Join(dir, "own")
	for path, content := range map[string]string{
		systemFile: system,
		ownFile:    "a password\n" + first + pemBlock("PRIVATE KEY", "key") + second + pemBlock("EC PRIVATE KEY", "key"),
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const debian, alpine = "/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/cert.pem"
	bound := Entry{Kind: BindFile, Path: debian, From: systemFile}
	for name, c := range map[string]struct {
		variable string
		bundle   Entry
		want     string
	}{
		"a bound bundle":  {"", bound, system},
		"a copied bundle": {"", Entry{Kind: File, Path: debian, From: system, Origin: systemFile}, system},
		"only a link":     {"", Entry{Kind: Link, Path: debian, From: systemFile}, ""},
		"the caller's":    {ownFile, bound, first + second},
		"a missing file":  {filepath.Join(dir, "missing"), bound, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("SSL_CERT_FILE", c.variable)
			other := Entry{Kind: BindFile, Path: "/etc/other", From: ownFile}
			l := Layout{Entries: []Entry{other, {Kind: Link, Path: alpine, From: debian}, c.bundle}, Env: map[string]string{"SSL_CERT_FILE": debian}}
			l.Trust([]byte(gateway))
			if diff := cmp.Diff([]Entry{
				other, {Kind: Link, Path: alpine, From: bundlePath}, {Kind: Link, Path: debian, From: bundlePath},
				{Kind: File, Path: bundlePath, From: gateway + c.want, Unique: true},
			}, l.Entries); diff != "" {
				t.Error(diff)
			}
			for _, variable := range []string{"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"} {
				if l.Env[variable] != bundlePath {
					t.Errorf("%s is %q", variable, l.Env[variable])
				}
			}
		})
	}
}
