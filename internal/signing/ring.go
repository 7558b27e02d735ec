package signing

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Algorithm names the only one. Ed25519 would first build its tables, which takes Go a
// tenth of a short run's time.
const Algorithm = "ecdsa-p256-sha256"

// A Signature is of a purpose, a newline and a message. So one cannot stand for another's.
type Signature struct {
	Algorithm string `json:"algorithm"`
	// Key is the id of the key, and Value the signature: ASN.1, in base64.
	Key   string `json:"key"`
	Value string `json:"value"`
}

func digest(purpose string, message []byte) []byte {
	sum := sha256.New()
	sum.Write([]byte(purpose + "\n"))
	sum.Write(message)
	return sum.Sum(nil)
}

// What a check of a signature can find.
var (
	ErrUnknownKey = errors.New("is not among the trusted keys")
	ErrMismatch   = errors.New("the signature does not match")
)

// A Ring holds public keys, by id.
type Ring map[string]*ecdsa.PublicKey

const publicType = "PUBLIC KEY"

func encodePublic(key *ecdsa.PublicKey) (id string, text []byte) {
	der, _ := x509.MarshalPKIXPublicKey(key) // it is on P-256
	sum := sha256.Sum256(der)
	return hex.EncodeToString(sum[:16]), pem.EncodeToMemory(&pem.Block{Type: publicType, Bytes: der})
}

// Add adds the keys in PEM text, which must have one.
func (r Ring) Add(text []byte) error {
	err := errors.New("it has no public key in PEM")
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		parsed, _ := x509.ParsePKIXPublicKey(block.Bytes) // the type tells
		key, ok := parsed.(*ecdsa.PublicKey)
		if !ok || key.Curve != elliptic.P256() {
			return fmt.Errorf("it has a %.40q that is no public key on P-256", block.Type)
		}
		id, _ := encodePublic(key)
		r[id], err = key, nil
	}
	return err
}

// PEM returns the keys as [Ring.Add] reads them, each under its id.
func (r Ring) PEM() (text []byte) {
	for _, id := range slices.Sorted(maps.Keys(r)) {
		_, block := encodePublic(r[id])
		text = fmt.Appendf(text, "Key %s\n%s", id, block)
	}
	return text
}

// Verify checks that one of the keys has signed a message.
func (r Ring) Verify(purpose string, message []byte, s Signature) error {
	key := r[s.Key]
	if key == nil {
		return fmt.Errorf("its key, %.64q, %w", s.Key, ErrUnknownKey)
	}
	value, err := base64.StdEncoding.Strict().DecodeString(s.Value)
	if err != nil || s.Algorithm != Algorithm || !ecdsa.VerifyASN1(key, digest(purpose, message), value) {
		return ErrMismatch
	}
	return nil
}
