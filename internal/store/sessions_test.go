package store_test

import (
	"errors"
	"testing"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/store"
)

func TestASessionExpires(t *testing.T) {
	s, err := store.Open(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	key, _, err := s.CreateKey(t.Context(), "a")
	if err != nil {
		t.Fatal(err)
	}
	for life, want := range map[time.Duration]error{time.Minute: nil, -time.Second: store.ErrNotFound} {
		token, err := s.SignIn(t.Context(), key, time.Now().Add(life))
		if err != nil {
			t.Fatal(err)
		} else if got, err := s.SignedIn(t.Context(), token); !errors.Is(err, want) || err == nil && got.ID != key.ID {
			t.Errorf("a session of %v gives %+v and %v, want %v", life, got, err, want)
		}
	}
}
