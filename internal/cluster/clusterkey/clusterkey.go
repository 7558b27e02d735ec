// Package clusterkey derives, from the one secret that replicas share, each key that they need.
// None of them is in the database, so whoever can write that cannot forge the log.
package clusterkey

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
)

// Variable holds the secret.
const Variable = "HOTCELL_CLUSTER_KEY"

const leastLength = 32

// A Key is the secret.
type Key struct{ secret []byte }

// A Purpose keeps one derived key from standing for another. What is stored rests on their text.
type Purpose string

// The purposes.
const (
	Fingerprint Purpose = "hotcell v1 fingerprint"
	Sealing     Purpose = "hotcell v1 secrets"
	Signing     Purpose = "hotcell v1 signing"
	Peering     Purpose = "hotcell v1 peers"
)

// Load reads it from the environment.
func Load() (Key, error) { return New(os.Getenv(Variable)) }

// New ignores the space around a secret, which a file often adds.
func New(secret string) (Key, error) {
	if secret = strings.TrimSpace(secret); len(secret) < leastLength {
		return Key{}, fmt.Errorf("%s is missing, or has under %d characters: set it to the database's, or for a new one to the output of `openssl rand -hex 32`, and keep that", Variable, leastLength)
	}
	return Key{[]byte(secret)}, nil
}

// Bytes returns 32 of them.
func (k Key) Bytes(p Purpose) []byte {
	derived, _ := hkdf.Key(sha256.New, k.secret, nil, string(p), 32) // it fails only on other lengths
	return derived
}

// ECDSA returns a key on P-256.
func (k Key) ECDSA(p Purpose) *ecdsa.PrivateKey {
	// One in four billion numbers is too large for the curve.
	for ; ; p += "+" {
		if key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), k.Bytes(p)); err == nil {
			return key
		}
	}
}
