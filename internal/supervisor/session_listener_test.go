//go:build linux

package supervisor

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAStalledListenerIsDroppedOnlyForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const sent = 3 * queuedEvents
		a := &audience{room: -1}
		stalled, err := a.Listen()
		check(t, err)
		go func() {
			for range sent {
				_ = a.publish(1, []byte("x"))
			}
			a.finish(&End{Code: 3})
		}()
		time.Sleep(time.Hour)
		if len(a.present()) != 1 {
			t.Fatal("an only listener was dropped")
		}
		eager, err := a.Listen()
		check(t, err)
		var events []Event
		for event := range eager.Events() {
			events = append(events, event)
		}
		// It missed those in the other's queue, and the one that was waiting for room there.
		if len(events) != sent-queuedEvents || events[len(events)-1].End.Code != 3 || !errors.Is(stalled.Err(), ErrLagged) {
			t.Errorf("one got %v, and the other ended with %v", events, stalled.Err())
		}
		late, err := a.Listen()
		if check(t, err); (<-late.Events()).End.Code != 3 {
			t.Error("a late listener did not get the end")
		}
	})
}
