package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/signing"
)

// A lineReader checks the lines of a spool, each against the one before.
type lineReader struct {
	keys signing.Ring
	from *bufio.Reader
	link []byte
}

// next returns the events of one line, or of two if the first does not verify, and their
// size in the file. An event that says what is wrong comes before them.
func (r *lineReader) next() (entries []Entry, size int, err error) {
	entries, size, fault, err := r.line()
	switch {
	case fault == nil || size == 0:
		return entries, size, err
	case err != nil: // it has no end of line
		return []Entry{torn()}, size, err
	}
	after, more, second, err := r.line()
	if second == nil && len(after) > 0 && after[0].Event().Reason == tornReason {
		return after, size + more, err
	}
	broken := NewEntry(&Event{Kind: KindLog, Action: Broken, Reason: "the spool of `hotcell run` had been changed: " + fault.Error()})
	return slices.Concat([]Entry{broken}, entries, after), size + more, err
}

func (r *lineReader) line() (entries []Entry, size int, fault, err error) {
	line, err := r.from.ReadBytes('\n')
	events, rest, _ := bytes.Cut(line, []byte("\t"))
	key, value, _ := strings.Cut(strings.TrimSpace(string(rest)), "\t")
	fault = r.keys.Verify(spoolPurpose, slices.Concat(r.link, events), signing.Signature{Algorithm: signing.Algorithm, Key: key, Value: value})
	r.link = slices.Concat(r.link, line[max(len(line)-linkSize, 0):])
	r.link = r.link[max(len(r.link)-linkSize, 0):]
	var bodies []json.RawMessage
	_ = json.Unmarshal(events, &bodies) // what does not parse was not signed either
	for _, body := range bodies {
		// Only a run's own: a forged word of the log on itself could explain away a gap.
		if e := new(Event); json.Unmarshal(body, e) == nil && e.Kind != "" && (e.Kind != KindLog || e.Action == Omitted || e.Action == Lost) {
			entries = append(entries, entryOf(e, string(body)))
		}
	}
	return entries, len(line), fault, err
}
