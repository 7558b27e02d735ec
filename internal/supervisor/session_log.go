package supervisor

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"
)

// mostEntries is how much of its log a session keeps.
const mostEntries = 1000

// A Level says how much an [Entry] matters.
type Level string

// The levels.
const (
	Info Level = "info"
	Warn Level = "warn"
)

// An Entry is a line of a session's log. It may quote the sandbox, or its caller.
type Entry struct {
	Time    time.Time
	Level   Level
	Message string
}

type journal struct {
	noting  sync.Mutex
	entries []Entry
}

func (j *journal) note(level Level, format string, args ...any) {
	j.noting.Lock()
	defer j.noting.Unlock()
	j.entries = append(j.entries[max(0, len(j.entries)+1-mostEntries):], Entry{time.Now(), level, fmt.Sprintf(format, args...)})
}

func (j *journal) noteEnd(pid int, end *End) {
	level := Info
	if end.Why != "" {
		level = Warn
	}
	j.note(level, "process %d ended: %s", pid, cmp.Or(end.Why, end.Status()))
}

// Log returns what has lately happened in the session, oldest first.
func (s *Session) Log() []Entry {
	s.noting.Lock()
	entries := slices.Clone(s.entries)
	s.noting.Unlock()
	for _, d := range s.b.gateway.Denied(mostEntries / 10) {
		d.Fix = "" // it is a flag of hotcell run
		entries = append(entries, Entry{d.Time, Warn, describeRefusal(&d)})
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	return entries
}
