package clusterkey

import (
	"encoding/hex"
	"strings"
	"testing"
)

// What is stored rests on this. The value is from `openssl kdf -keylen 32 -kdfopt digest:SHA256 -kdfopt key:… -kdfopt info:… HKDF`.
func TestTheDerivationNeverChanges(t *testing.T) {
	key, err := New(" " + strings.Repeat("k", 32) + "\r\n")
	if got := hex.EncodeToString(key.Bytes(Sealing)); err != nil || got != "362f05a5c4397515bfcf39cc260b6b0d4d2ed1e6e8c3df686a0b991402cf19d9" {
		t.Errorf("got %s: %v", got, err)
	}
	if key.ECDSA(Signing).Equal(key.ECDSA(Peering)) || !key.ECDSA(Signing).Equal(key.ECDSA(Signing)) {
		t.Error("a key does not follow its purpose")
	}
	if _, err := New(strings.Repeat("k", 31)); err == nil {
		t.Error("a short secret was taken")
	}
}
