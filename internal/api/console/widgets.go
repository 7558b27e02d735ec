//go:build linux

package console

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
)

// badge shows a state, in the colour that its meaning has.
func badge(state string) node {
	switch state {
	case "running", "allowed", "open", "confirmed", "active", "issued", "held":
		return el("span.badge.good", state)
	case "denied", "failed", "broken", "memory", "disk", "output", "cpu-time", "signaled", "unrevoked":
		return el("span.badge.bad", state)
	case "paused", "timeout", "unknown", "pending", "revoking", "lost", "omitted":
		return el("span.badge.warn", state)
	default:
		return el("span.badge", state)
	}
}

func size(bytes int64) string {
	return strings.Replace(units.CustomSize("%.1f %s", float64(bytes), 1024, []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB"}), ".0 ", " ", 1)
}

func span(d time.Duration) string {
	switch d = max(d, 0); {
	case d < time.Second:
		return fmt.Sprint(d.Milliseconds(), " ms")
	case d < 2*time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	default:
		return fmt.Sprintf("%.0f h", d.Hours())
	}
}

// moment shows a time in UTC, since with no script the reader's zone is not known.
func moment(t time.Time, layout string) node {
	exact := t.UTC().Format(time.RFC3339Nano)
	return el("time", attrs{"datetime", exact, "title", exact}, t.UTC().Format(layout))
}

const dayAndTime = time.DateTime + " UTC"

// gauge shows what share of a limit is used.
func gauge(share float64, label string) node {
	return el("div.gauge", el("meter", attrs{"value", strconv.FormatFloat(share, 'f', 3, 64), "low", "0.7", "high", "0.9", "optimum", "0"}), el("span", label))
}

func sizeGauge(used, limit int64) node {
	if limit <= 0 {
		return el("span", size(used))
	}
	return gauge(float64(used)/float64(limit), size(used)+" of "+size(limit))
}

// action is a button that asks once more before it acts.
func action(name, question, path string) node {
	return el("details.action", el("summary", name),
		el("form", attrs{"method", "post", "action", path}, el("p", question), el("button.danger", "Yes, "+strings.ToLower(name))))
}

// section gives nothing if its first part is nothing.
func section(title string, parts ...node) node {
	return when(parts[0] != nil, el("section", el("h2", title), parts))
}

// facts takes names and values in turn, and leaves out those with no value.
func facts(pairs ...any) node {
	list := el("dl.facts")
	for pair := range slices.Chunk(pairs, 2) {
		if value := pair[1]; value != "" && value != node(nil) {
			list.AppendChild(el("div", el("dt", pair[0]), el("dd", value)))
		}
	}
	return list
}

func bullets(lines []string) node {
	list := el("ul")
	for _, line := range lines {
		list.AppendChild(el("li", line))
	}
	return when(len(lines) > 0, list)
}

// more links to the next page of a listing, if there is one.
func (v *visit) more(name, token string) node {
	return when(token != "", el("p.more", link(v.with("after", token), name)))
}

// sentence makes one of an error's message.
func sentence(message string) string {
	if message != "" && 'a' <= message[0] && message[0] <= 'z' {
		message = strings.ToUpper(message[:1]) + message[1:]
	}
	return message + "."
}

// clip shortens a text that is a detail.
func clip(s string, most int) string {
	if short := fmt.Sprintf("%.*s", most, s); len(short) < len(s) {
		return short + "…"
	}
	return s
}
