//go:build linux

package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"
	"strconv"

	"github.com/hotcell-sandbox/hotcell/internal/bench"
)

// The chart's layout, in pixels.
const (
	margin, labelWidth, header = 20, 146, 64
	columns, panelWidth, gap   = 4, 164, 24
	panelHead, panelFoot       = 26, 38
	rowHeight                  = 19
	// valueWidth is kept free at the right of a panel, for the figures.
	valueWidth = 46
)

// The chart has a background of its own, since a page's theme need not be the one that the browser prefers.
const chartStyle = `
svg { --paper: #ffffff; --edge: #d0d7de; --band: #f3f5f8; --ink: #1f2328; --faint: #59636e; --tier: #0969da; --peer: #7d8590 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --edge: #30363d; --band: #171c24; --ink: #e6edf3; --faint: #9198a1; --tier: #58a6ff; --peer: #8b949e }
}
text { font: 12px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: var(--ink) }
.title { font-size: 16px; font-weight: 600 }
.head { font-weight: 600 }
.faint { font-size: 11px; fill: var(--faint) }
.value { font-size: 11px; text-anchor: end }
.tick { font-size: 10px; fill: var(--faint); text-anchor: middle }
.paper { fill: var(--paper); stroke: var(--edge) }
.band { fill: var(--band) }
.rule { stroke: var(--edge) }
.tier { color: var(--tier) }
.peer { color: var(--peer) }
.tier .name { fill: currentColor; font-weight: 600 }
circle { fill: currentColor }
.tail { stroke: currentColor; stroke-width: 3; stroke-linecap: round; opacity: .45 }
`

// chart draws a panel for each measure, with a row for each subject.
func chart(report *bench.Report) []byte {
	// Density is memory turned over.
	measures := slices.DeleteFunc(bench.Measures(), func(m bench.Measure) bool { return m == bench.Density })
	panelHeight := panelHead + len(report.Subjects)*rowHeight + panelFoot
	width := 2*margin + labelWidth + columns*(panelWidth+gap) - gap
	height := header + (len(measures)+columns-1)/columns*panelHeight

	svg := new(bytes.Buffer)
	fmt.Fprintf(svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>hotcell's tiers beside their peers</title>
<style>%[3]s</style>
<rect class="paper" x=".5" y=".5" width="%d" height="%d" rx="8"/>
<text class="title" x="%d" y="30">hotcell's tiers beside their peers</text>
<text class="faint" x="%[6]d" y="48">Less is better. A dot is the median, and its line runs to the 95th percentile. Each scale is logarithmic.</text>
`, width, height, chartStyle, width-1, height-1, margin)
	for i, m := range measures {
		left, top := margin+labelWidth+i%columns*(panelWidth+gap), header+i/columns*panelHeight
		if i%columns == 0 {
			drawNames(svg, report.Subjects, top+panelHead, width)
		}
		fmt.Fprintf(svg, "<g transform=\"translate(%d %d)\">\n", left, top+panelHead)
		drawPanel(svg, report.Subjects, m)
		svg.WriteString("</g>\n")
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

func classOf(s *bench.Subject) string {
	if s.IsTier {
		return "tier"
	}
	return "peer"
}

// drawNames begins a row of panels. A band lies behind the tiers.
func drawNames(svg *bytes.Buffer, subjects []*bench.Subject, top, width int) {
	for i, s := range subjects {
		y := top + i*rowHeight
		if s.IsTier {
			fmt.Fprintf(svg, `<rect class="band" x="%d" y="%d" width="%d" height="%d" shape-rendering="crispEdges"/>`, margin/2, y, width-margin, rowHeight)
		}
		fmt.Fprintf(svg, "<g class=%q><text class=\"name\" x=\"%d\" y=\"%d\">%s</text></g>\n", classOf(s), margin, y+14, html.EscapeString(s.Label()))
	}
}

func drawPanel(svg *bytes.Buffer, subjects []*bench.Subject, m bench.Measure) {
	fmt.Fprintf(svg, "<text class=\"head\" y=\"-9\">%s</text>\n", html.EscapeString(m.Title()))
	// The scale runs between powers of ten.
	low, high := math.Inf(1), math.Inf(-1)
	for _, s := range subjects {
		if shown := s.Figures[m].Shown(); shown != nil {
			low, high = min(low, math.Floor(math.Log10(shown.Median))), max(high, math.Ceil(math.Log10(shown.Tail)))
		}
	}
	high = max(high, low+1)
	const inset = 6
	x := func(value float64) float64 {
		return inset + (math.Log10(value)-low)/(high-low)*(panelWidth-valueWidth-inset)
	}
	bottom := len(subjects) * rowHeight
	for power := low; power <= high && !math.IsInf(low, 0); power++ {
		value := math.Pow10(int(power))
		label := strconv.FormatFloat(value, 'f', -1, 64)
		if value >= 1000 {
			label = fmt.Sprint(value/1000, "k")
		}
		fmt.Fprintf(svg, "<line class=\"rule\" x1=\"%.1f\" x2=\"%.1[1]f\" y2=\"%d\"/><text class=\"tick\" x=\"%.1[1]f\" y=\"%[3]d\">%s</text>\n", x(value), bottom, bottom+13, label)
	}
	for i, s := range subjects {
		f, y := s.Figures[m], i*rowHeight+rowHeight/2+1
		if shown := f.Shown(); shown != nil {
			fmt.Fprintf(svg, `<g class="%s"><line class="tail" x1="%.1f" x2="%.1f" y1="%d" y2="%[4]d"/><circle cx="%.1[2]f" cy="%[4]d" r="3.5"/></g>`, classOf(s), x(shown.Median), x(shown.Tail), y)
			fmt.Fprintf(svg, "<text class=\"value\" x=\"%d\" y=\"%d\">%s</text>\n", panelWidth, y+4, bench.Number(shown.Median))
		} else if f != nil {
			fmt.Fprintf(svg, "<text class=\"value faint\" x=\"%d\" y=\"%d\">%s</text>\n", panelWidth, y+4, f.Status)
		}
	}
}
