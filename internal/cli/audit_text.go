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
	add := func(name string, value any) {
		if text := fmt.Sprint(value); text != "" && (text != "0" || name == "code" || name == "size") {
			words = append(words, name+"="+printable.Word(text))
		}
	}
	short := func(sum string) string { return sum[:min(len(sum), 12)] }
	if c := e.Command; c != nil {
		words = append(words, fmt.Sprint("#", c.Number))
		for _, arg := range c.Argv {
			words = append(words, printable.Word(arg))
		}
		if add("language", c.Language); c.Code != "" {
			words = append(words, printable.Word(c.Code))
		} else if c.Argv == nil {
			add("command", "sha256:"+c.SHA256)
		}
	}
	if x := e.Exit; x != nil {
		words = append(words, fmt.Sprint("#", x.Number))
		add("code", x.Code)
		for i, output := range [...]audit.Content{x.Stdin, x.Stdout, x.Stderr} {
			if output.Size > 0 {
				add([...]string{"stdin", "stdout", "stderr"}[i], fmt.Sprint(output.Size, ":", short(output.SHA256)))
			}
		}
	}
	if e.Subject != "" {
		words = append(words, printable.Word(e.Subject))
	}
	if add("name", e.Name); e.Terms != nil {
		add("for", e.Terms.Subject)
		add("audience", e.Terms.Audience)
		add("expires", localTime(e.Terms.Expires))
		add("max-uses", e.Terms.MaxUses)
	}
	if d := e.Network; d != nil {
		add("port", d.Port)
		add("via", d.Via)
		add("request", strings.TrimSpace(d.Method+" "+d.Path))
		add("status", d.Status)
		add("sent", d.Sent)
		add("received", d.Received)
		add("secrets", strings.Join(d.Secrets, ","))
		add("effect", d.Effect)
		add("reason", d.Reason)
	}
	if g := e.Grant; g != nil {
		hosts := append([]string{}, g.Allow...)
		for _, rule := range g.Rules {
			hosts = append(hosts, rule.Host)
		}
		if g.Internet {
			hosts = append(hosts, "preset:internet")
		}
		add("allow", strings.Join(hosts, ","))
		add("deny", strings.Join(g.Deny, ","))
	}
	if add("to", e.To); e.Size != nil {
		add("size", *e.Size)
	}
	add("sha256", short(e.SHA256))
	add("status", e.Status)
	add("count", e.Count)
	add("through", e.Through)
	add("reason", e.Reason)
	return strings.Join(words, " ")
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
