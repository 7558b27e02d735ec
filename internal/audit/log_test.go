package audit

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func actions(entries []Entry) string {
	var all []string
	for _, e := range entries {
		all = append(all, e.Event().Action)
	}
	return strings.Join(all, " ")
}

func TestAFailedWriteLosesNothingAndStopsNewWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var written []Entry
		healed := time.Now().Add(time.Minute)
		trail := Trail{Log: &Log{Append: func(entries []Entry) error {
			if time.Now().Before(healed) {
				return errors.New("the disk is full")
			}
			written = append(written, entries...)
			return nil
		}}}
		trail.Record(Event{Action: "first"})
		if err := trail.Commit(Event{Action: "second"}); !errors.Is(err, ErrUnwritable) || !errors.Is(trail.Ready(t.Context()), ErrUnwritable) {
			t.Errorf("got %v", err)
		}
		trail.Record(Event{Action: "large", Command: &Command{Argv: []string{strings.Repeat("x", fullQueue)}}})
		trail.Record(Event{Action: "dropped"})
		time.Sleep(time.Minute + retryDelay)
		if err := trail.Ready(t.Context()); err != nil || actions(written) != "first second large lost" {
			t.Errorf("got %v, with %s", err, actions(written))
		}
	})
}

func TestATenantAheadOfItsPaceWaitsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &Log{Append: func([]Entry) error { return nil }, Pace: func(string) int64 { return 1 << 20 }}
		loud, began := Trail{Log: log, Tenant: "loud"}, time.Now()
		for range paceBurst>>20 + 3 {
			loud.Record(Event{Command: &Command{Argv: []string{strings.Repeat("x", 1<<20)}}})
		}
		if err := (Trail{Log: log, Tenant: "quiet"}).Ready(t.Context()); err != nil || time.Since(began) > 0 {
			t.Errorf("another tenant waited %v: %v", time.Since(began), err)
		}
		if err := loud.Ready(t.Context()); err != nil || time.Since(began).Round(time.Second) != 3*time.Second {
			t.Errorf("it waited %v: %v", time.Since(began), err)
		}
	})
}

func TestAFloodOfDenialsIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var listed, counted int64
		trail := Trail{Log: &Log{Append: func([]Entry) error { return nil }, Observe: func(e *Event) {
			if counted += e.Count; e.Count == 0 {
				listed++
			}
		}}}
		var sieve Sieve
		for range 15_000 {
			sieve.Record(trail, Event{Action: "denied"})
		}
		time.Sleep(time.Second)
		if synctest.Wait(); listed != 10_000 || counted != 5000 {
			t.Errorf("listed %d and counted %d", listed, counted)
		}
	})
}
