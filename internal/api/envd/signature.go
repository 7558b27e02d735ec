//go:build linux

package envd

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"hash"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// The ways in which a signed URL fails. E2B's clients know the text of the second.
var (
	ErrSignature = errors.New("the request has no token, and no signature of a sandbox that is here")
	ErrExpired   = errors.New("signature is already expired")
)

// A Signature is what a signed URL of /files claims.
type Signature struct {
	// The signed text is what before has hashed, a sandbox's token, and after.
	before  hash.Cloner
	after   string
	sum     []byte
	expired bool
}

// SignatureOf reads a request's. One that is missing or malformed fits no token.
func SignatureOf(r *http.Request) *Signature {
	query := r.URL.Query()
	operation := map[string]string{http.MethodGet: "read", http.MethodHead: "read", http.MethodPost: "write"}[r.Method]
	s := &Signature{before: sha256.New().(hash.Cloner)}
	_, _ = io.WriteString(s.before, query.Get("path")+":"+operation+":"+query.Get("username")+":") // a hash never fails
	// With a colon in the user's name, the text could be read as another path's.
	valid := operation != "" && !strings.Contains(query.Get("username"), ":")
	if expiry := query.Get("signature_expiration"); expiry != "" {
		seconds, err := strconv.ParseInt(expiry, 10, 64)
		s.after, s.expired, valid = ":"+expiry, seconds < time.Now().Unix(), valid && err == nil && len(expiry) <= 20
	}
	// A client may leave a + unescaped.
	if encoded, known := strings.CutPrefix(query.Get("signature"), "v1_"); known && valid {
		s.sum, _ = base64.RawStdEncoding.DecodeString(strings.ReplaceAll(encoded, " ", "+"))
	}
	return s
}

// Check returns nil if the signature was made with a token, and is still good.
func (s *Signature) Check(token string) error {
	if len(s.sum) != sha256.Size {
		return ErrSignature
	}
	signed, err := s.before.Clone()
	if err != nil {
		return ErrSignature
	}
	_, _ = io.WriteString(signed, token+s.after) // as above
	switch {
	case subtle.ConstantTimeCompare(s.sum, signed.Sum(nil)) != 1:
		return ErrSignature
	case s.expired:
		return ErrExpired
	default:
		return nil
	}
}
