//go:build linux

package console

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/printable"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// entry is an event's line in a list.
func entry(e *audit.Event, time, body node) node {
	return el("li", attrs{"data-kind", string(e.Kind)}, time, el("span.kind", string(e.Kind)), body)
}

func describe(e *audit.Event) []node {
	switch {
	case e.Command != nil && e.Kind != audit.KindRefusal:
		return command(e)
	case e.Exit != nil:
		return []node{ending(e, fmt.Sprint("#", e.Exit.Number, " "))}
	case e.Network != nil:
		return decision(e.Action, e.Network)
	case e.Kind == audit.KindLifecycle:
		return []node{el("p.quiet", e.Action, " ", strings.TrimSpace(e.Subject+" "+e.Reason))}
	case e.Name != "": // of a grant, a lease or an effect
		return []node{el("p", attrs{"title", strings.Join(e.Details(), " ")}, badge(e.Action), " ", el("code", e.Name), " ", el("span.quiet", e.Reason))}
	case e.Kind == audit.KindArtifact && e.Size != nil:
		return []node{el("p", attrs{"title", e.SHA256}, badge(e.Action), " ", el("code", e.Subject), " ", el("span.quiet", size(*e.Size)))}
	default:
		return []node{el("p", badge(e.Action), " ", el("code", strings.Join(e.Details(), " ")))}
	}
}

func command(e *audit.Event) []node {
	c := e.Command
	argv, script := c.Argv, c.Code
	// E2B's clients give each command to a shell.
	if n := len(argv); n > 2 && isShell(argv[:n-1]) {
		argv, script = argv[:n-1], argv[n-1]
	}
	words := make([]string, len(argv))
	for i, arg := range argv {
		words[i] = printable.Word(arg)
	}
	about := []string{fmt.Sprint("#", c.Number), c.Language}
	switch line := strings.Join(words, " "); {
	case script != "":
		about = append(about, line)
	case line != "":
		script = line
	default:
		about = append(about, "with the SHA-256 "+c.SHA256)
	}
	for _, fact := range [...][2]string{{"as ", e.User}, {"in ", c.Dir}, {"with ", strings.Join(c.Env, ", ")}} {
		if fact[1] != "" {
			about = append(about, fact[0]+fact[1])
		}
	}
	// Its box scrolls, and may show no sign of that.
	if lines := strings.Count(script, "\n") + 1; lines > 10 || len(script) > 300 {
		about = append(about, fmt.Sprintf("(%d lines, %s)", lines, size(int64(len(script)))))
	}
	if c.Terminal {
		about = append(about, "on a terminal")
	}
	if e.Action != "started" {
		about = append(about, e.Action)
	}
	return []node{el("p.quiet", strings.Join(about, " ")), when(script != "", el("pre", verbatim(script)))}
}

// isShell reports whether the argument after these is all that would be run.
func isShell(argv []string) bool {
	return slices.Contains([]string{"sh", "bash", "/bin/sh", "/bin/bash"}, argv[0]) && slices.Contains([]string{"-c", "-lc", "-l\x00-c"}, strings.Join(argv[1:], "\x00"))
}

func ending(e *audit.Event, of string) node {
	x, outcome := e.Exit, badge(e.Action)
	if e.Action == string(receipt.Exited) {
		outcome = el(map[bool]string{true: "span.badge.good", false: "span.badge.bad"}[x.Code == 0], fmt.Sprint("exit ", x.Code))
	}
	about := of + "after " + span(e.Time.Sub(x.Started))
	for i, stream := range [...]audit.Content{x.Stdin, x.Stdout, x.Stderr} {
		if stream.Size > 0 {
			about += ", " + size(stream.Size) + " of " + [...]string{"stdin", "stdout", "stderr"}[i]
		}
	}
	return el("p", outcome, " ", el("span.quiet", about), " ", e.Reason)
}

func decision(action string, d *receipt.Decision) []node {
	target, about := d.Host, []string{string(d.Via)}
	if d.Port != 0 {
		target += fmt.Sprint(":", d.Port)
	}
	if d.Status != 0 {
		about = append(about, fmt.Sprint("status ", d.Status))
	}
	if d.Sent+d.Received > 0 {
		about = append(about, size(d.Sent)+" sent", size(d.Received)+" received")
	}
	if len(d.Secrets) > 0 {
		about = append(about, "with the secret "+strings.Join(d.Secrets, " and "))
	}
	if d.Effect != "" {
		about = append(about, "its effect is "+string(d.Effect))
	}
	if d.Reason != "" {
		about = append(about, d.Reason)
	}
	return []node{el("p", badge(action), " ", el("code", strings.TrimSpace(d.Method+" "+target+d.Path)), " ", el("span.quiet", strings.Join(about, ", ")))}
}
