//go:build linux

package envd

import (
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"
	"testing"
)

// Whatever else a query says, a signature is good only for what was signed.
func FuzzSignature(f *testing.F) {
	const path, token = "/a:write:b", "token"
	sum := sha256.Sum256([]byte(path + ":read::" + token))
	signature := "v1_" + base64.RawStdEncoding.EncodeToString(sum[:])
	f.Add(http.MethodGet, path, "", "")
	f.Add(http.MethodPost, "/a", "b:read:", "")
	f.Add(http.MethodGet, path, "", "1")
	f.Fuzz(func(t *testing.T, method, asked, user, expiry string) {
		query := url.Values{"path": {asked}, "username": {user}, "signature_expiration": {expiry}, "signature": {signature}}
		s := SignatureOf(&http.Request{Method: method, URL: &url.URL{RawQuery: query.Encode()}})
		signed := (method == http.MethodGet || method == http.MethodHead) && asked == path && user == "" && expiry == ""
		if (s.Check(token) == nil) != signed || s.Check("another") == nil {
			t.Errorf("%s %v gave %v", method, query, s.Check(token))
		}
	})
}
