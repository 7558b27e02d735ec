package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/printable"
)

// An eventPrinter prints each event on one line, whatever text is in it.
type eventPrinter struct {
	out *bufio.Writer
	// array makes the lines of JSON one list.
	json, array bool
	begun       bool
}

func (p *eventPrinter) print(e *audit.Event) error {
	if !p.json {
		_, err := fmt.Fprintln(p.out, printable.Text(describeEvent(e)))
		return err
	}
	var line strings.Builder
	encoder := json.NewEncoder(printable.JSON(&line))
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(e)
	text := line.String()
	if p.array {
		text, p.begun = map[bool]string{false: "[\n", true: ",\n"}[p.begun]+strings.TrimSuffix(text, "\n"), true
	}
	_, unwritten := p.out.WriteString(text)
	return cmp.Or(err, unwritten)
}

func (p *eventPrinter) finish() error {
	if p.array {
		_, _ = p.out.WriteString(map[bool]string{false: "[]\n", true: "\n]\n"}[p.begun]) // the flush reports it
	}
	return p.out.Flush()
}

func describeEvent(e *audit.Event) string {
	words := []string{e.Time.Format("2006-01-02T15:04:05.000Z"), cmp.Or(e.Tenant, "-"), cmp.Or(e.Sandbox, "-"), string(e.Kind), e.Action}
	return strings.Join(append(words, e.Details()...), " ")
}

func describeCheck(text *strings.Builder, r audit.Report) {
	for _, fault := range r.Faults {
		fmt.Fprintln(text, "BROKEN:", printable.Text(fault))
	}
	if len(r.Faults) == 0 {
		fmt.Fprintf(text, "the log is whole: %d events, of which %d are erased, after %d that have expired\n", r.Events, r.Erased, r.Expired)
	}
	if r.Lost > 0 {
		fmt.Fprintf(text, "it tells of %d more that were not kept: `hotcell audit list --kind log` says why\n", r.Lost)
	}
	if len(r.Faults) == 0 && r.Events > 0 {
		fmt.Fprintln(text, "anchor:", printable.Text(r.Head))
	}
}
