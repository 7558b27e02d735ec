//go:build linux

package harness

import (
	"encoding/json"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
)

// Events returns what `hotcell audit list` gives for some flags.
func (c *Caller) Events(flags ...string) (events []audit.Event) {
	c.t.Helper()
	r := c.Do(append([]string{"audit", "list", "--json"}, flags...)...)
	if err := json.Unmarshal([]byte(r.Stdout), &events); err != nil || r.Code != 0 {
		c.t.Fatalf("audit list ended with %d: %v: %s", r.Code, err, r.Stderr)
	}
	return events
}

// Story returns the kind and action of each event, with a comma after it.
func Story(events []audit.Event) string {
	var story strings.Builder
	for _, e := range events {
		story.WriteString(string(e.Kind) + " " + e.Action + ", ")
	}
	return story.String()
}

// CheckLog fails the test unless the audit log is whole.
func (c *Caller) CheckLog(flags ...string) (report audit.Report) {
	c.t.Helper()
	r := c.Do(append([]string{"audit", "check", "--json"}, flags...)...)
	if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil || r.Code != 0 || report.Events == 0 {
		c.t.Fatalf("audit check ended with %d: %s%s", r.Code, r.Stdout, r.Stderr)
	}
	return report
}
