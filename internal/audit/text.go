package audit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/printable"
)

// Details returns what a person would read of an event after its kind and action, as words that are quoted where need be.
func (e *Event) Details() (words []string) {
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
		for i, output := range [...]Content{x.Stdin, x.Stdout, x.Stderr} {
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
		if !e.Terms.Expires.IsZero() {
			add("expires", e.Terms.Expires.UTC().Format(time.RFC3339))
		}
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
	return words
}

// Mentions reports whether a text, given in lower case, is in a name, a command, a path, a hash or a reason of the event.
func (e *Event) Mentions(text string) bool {
	fields := []string{e.Action, e.Sandbox, e.Run, e.Key, e.Subject, e.Reason, e.User, e.Name, e.To, e.SHA256, e.Address}
	if c := e.Command; c != nil {
		fields = append(fields, strings.Join(c.Argv, " "), c.Code, c.Dir, c.SHA256)
	}
	if d := e.Network; d != nil {
		fields = append(append(fields, d.Host+d.Path, fmt.Sprint(d.Method, " ", d.Host, ":", d.Port, d.Path), d.Address, d.Reason), d.Secrets...)
	}
	if e.Grant != nil || e.Terms != nil {
		fields = append(fields, e.Details()...)
	}
	return slices.ContainsFunc(fields, func(field string) bool { return strings.Contains(strings.ToLower(field), text) })
}
