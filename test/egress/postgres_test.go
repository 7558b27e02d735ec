//go:build linux

package egress_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/test/harness"
)

// startPostgres runs a server that takes connections with and without TLS.
func startPostgres(t *testing.T, h host) {
	t.Helper()
	owner := harness.PostgresOwner(t)
	certificate, err := authority.Issue(time.Hour, h.name)
	harness.Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	harness.Must(t, err)
	keyFile := owner.Write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	certificateFile := owner.Write("certificate.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Leaf.Raw})))
	owner.StartPostgres(h.addr.String(), "--ssl=on", "--ssl_key_file="+keyFile, "--ssl_cert_file="+certificateFile)
}

func TestProgramPostgreSQL(t *testing.T) {
	t.Parallel()
	h := newHost()
	startPostgres(t, h)
	harness.Each(t, func(t *testing.T, c *harness.Caller) {
		for mode, secured := range map[string]string{"disable": "f\n", "verify-full": "t\n"} {
			script := fmt.Sprintf(`psql -Atc 'select ssl from pg_stat_ssl where pid = pg_backend_pid()' \
				"host=%s user=tester dbname=postgres sslmode=%s sslrootcert=$SSL_CERT_FILE"`, h.name, mode)
			c.Sh(script, "--allow", h.named(5432)).Expect(t, 0, secured)
			failsAtOnce(t, c, h.name, script)
		}
	})
}
