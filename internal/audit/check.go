package audit

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hotcell-sandbox/hotcell/internal/signing"
)

// mostFaults bounds those that a report lists.
const mostFaults = 20

// A Report is what a check found. The log is whole if there are no faults.
type Report struct {
	Events  int64 `json:"events"`
	Erased  int64 `json:"erased"`
	Expired int64 `json:"expired"`
	// Lost counts the events that hotcell has said it could not write.
	Lost   int64    `json:"lost"`
	Head   string   `json:"head"`
	Faults []string `json:"faults"`
}

// A Checker is given every entry of a log, in order, and then its head.
type Checker struct {
	// Anchor, if set, is an earlier head that the log must have gone through.
	Anchor Head
	// Reached is a length that it is known to have had.
	Reached int64

	report      Report
	first, last Entry
	// floor is the last entry that has expired, by the log's own word.
	floor Head
	// unexplained holds each tenant's first erased entry that no erasure has yet followed.
	unexplained map[string]int64
	anchored    bool
}

func (c *Checker) fault(format string, args ...any) {
	if len(c.report.Faults) < mostFaults {
		c.report.Faults = append(c.report.Faults, fmt.Sprintf(format, args...))
	}
}

// Add checks an entry against the one before it.
func (c *Checker) Add(e Entry) {
	switch c.report.Events++; {
	case c.report.Events == 1:
		c.first, c.unexplained = e, map[string]int64{}
	case e.Seq != c.last.Seq+1:
		c.fault("%s missing", span(c.last.Seq+1, e.Seq-1))
	case e.Hash != e.link(c.last.Hash):
		c.fault("event %d has been changed or moved", e.Seq)
	}
	c.last, c.anchored = e, c.anchored || e.Seq == c.Anchor.Seq && e.Hash == c.Anchor.Hash
	if e.Kind != "" {
		c.read(&e)
	} else if c.report.Erased++; c.unexplained[e.Tenant] == 0 {
		c.unexplained[e.Tenant] = e.Seq
	}
}

func span(first, last int64) string {
	if first == last {
		return fmt.Sprintf("event %d is", first)
	}
	return fmt.Sprintf("events %d to %d are", first, last)
}

func (c *Checker) read(e *Entry) {
	event := e.Event()
	filed := entryOf(&event, e.Body)
	// Or it could be hidden from a query.
	if filed.Seq, filed.Hash = e.Seq, e.Hash; filed != *e {
		c.fault("event %d is not filed under its own time, tenant, sandbox, run id and kind", e.Seq)
	}
	if event.Kind != KindLog {
		return
	}
	switch event.Action {
	case Expired:
		c.floor = Head{Seq: event.Through, Hash: event.SHA256}
	case Erased:
		delete(c.unexplained, event.Subject)
	case Broken:
		c.fault("before event %d was written, %s", e.Seq, event.Reason)
	case Lost:
		c.report.Lost += event.Count
	}
}

// Finish checks both ends of the log.
func (c *Checker) Finish(head Head, keys signing.Ring) Report {
	switch {
	case c.report.Events == 0:
	case c.first.Seq > c.floor.Seq+1:
		c.fault("%s missing, and did not expire", span(c.floor.Seq+1, c.first.Seq-1))
	case c.first.Seq <= c.floor.Seq || c.first.Hash != c.first.link(c.floor.Hash):
		c.fault("event %d has been changed or moved", c.first.Seq)
	}
	for _, seq := range slices.Sorted(maps.Values(c.unexplained)) {
		c.fault("event %d has been emptied, and its tenant was not erased", seq)
	}
	switch err := head.Verify(keys); {
	case err != nil:
		c.fault("the head of the log is not hotcell's: %v", err)
	case head.Seq > c.last.Seq:
		c.fault("%s missing from the end", span(c.last.Seq+1, head.Seq))
	case head.Seq < c.last.Seq:
		c.fault("%s not signed", span(head.Seq+1, c.last.Seq))
	case head.Hash != c.last.Hash:
		c.fault("the events are not those that were signed")
	}
	if head.Seq < c.Reached {
		c.fault("the log once had %d events, and now ends at %d", c.Reached, head.Seq)
	}
	switch a := c.Anchor; {
	case a.Seq == 0, c.anchored, a.Seq == c.floor.Seq && a.Hash == c.floor.Hash:
	case a.Seq < c.floor.Seq:
		c.fault("the anchor, event %d, has expired, so it shows nothing: use a newer one", a.Seq)
	default:
		c.fault("the log did not go through the anchor, event %d: it has been cut short, replaced or restored", a.Seq)
	}
	c.report.Expired, c.report.Head, c.report.Faults = c.floor.Seq, head.String(), append([]string{}, c.report.Faults...)
	return c.report
}
