package secret

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestLeasesAsTheyArePrinted(t *testing.T) {
	for text, want := range map[string]string{
		`{"value": "a token", "id": "h", "ttl": 1.5}`:          "a token h 1.5s",
		"\uFEFF{\r\n\"Value\": \"a token\\n\", \"ID\": \"h\"}": "a token h 0s",
		`{"value": "a token"}`:                                 "uncertain",
		`a token`:                                              "uncertain",
		`{"value": null, "id": "h"}`:                           "to be revoked",
		`{"value": "a\ntoken", "id": "h"}`:                     "to be revoked",
		`{"value": "a token", "id": "h", "ttl": -1}`:           "to be revoked",
		`{"value": "a token", "id": "h", "ttl": 1e30}`:         "to be revoked",
	} {
		l, err := parseLease(text)
		got := fmt.Sprint(l.Value.Reveal(), " ", l.Handle, " ", l.TTL)
		if errors.Is(err, ErrUncertain) {
			got = "uncertain"
		} else if err != nil && l.Handle == "h" {
			got = "to be revoked"
		}
		if got != want || strings.Contains(fmt.Sprint(err, l.Value), "a token") {
			t.Errorf("%q gave %q: %v", text, got, err)
		}
	}
}

func FuzzLease(f *testing.F) {
	f.Add(`{"value": "a token", "id": "h", "ttl": 60}`)
	f.Fuzz(func(t *testing.T, text string) {
		l, err := parseLease(text)
		if errors.Is(err, ErrUncertain) == (l.Handle != "") || (err == nil) != (l.Value.Reveal() != "") || l.TTL < 0 {
			t.Fatalf("got %+v: %v", l, err)
		}
	})
}

// A provider that counts its leases gives such an id, which is shorter than any secret.
func TestRevokeALeaseWhoseIDIsOneByte(t *testing.T) {
	answer, revoked := Revoke(t.Context(), []string{"sh", "-c", "echo ended $HOTCELL_LEASE_ID"}, t.TempDir(), "7")
	if !revoked || answer != "ended *" {
		t.Errorf("got %q, %v", answer, revoked)
	}
}
