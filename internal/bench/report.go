package bench

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// A Measure is one thing that is measured of each subject.
type Measure string

// The measures. docs/performance.md says what each takes in.
const (
	ColdStart   Measure = "cold-start"
	PooledStart Measure = "pooled-start"
	Pandas      Measure = "pandas"
	PandasCell  Measure = "pandas-cell"
	SystemCall  Measure = "system-call"
	Files       Measure = "files"
	CPU         Measure = "cpu"
	Memory      Measure = "memory"
	Density     Measure = "density"
)

// Measures returns them all, in order.
func Measures() []Measure {
	return []Measure{ColdStart, PooledStart, Pandas, PandasCell, SystemCall, Files, CPU, Memory, Density}
}

// Title names a measure for people, and says what its figures are.
func (m Measure) Title() string {
	return map[Measure]string{
		ColdStart: "Cold start, ms", PooledStart: "Pooled start, ms", Pandas: "pandas, new Python, ms", PandasCell: "pandas, first cell, ms",
		SystemCall: "System call, × native", Files: "Files, × native", CPU: "CPU, × native", Memory: "Memory each, MiB", Density: "Sandboxes a GiB",
	}[m]
}

// A Status is what came of a measure.
type Status string

// The statuses. Skipped means that the subject or the host cannot do it, and Failed that it
// went wrong. Neither has a number.
const (
	Measured Status = "measured"
	Skipped  Status = "skipped"
	Failed   Status = "failed"
)

// A Report is the outcome of a benchmark.
type Report struct {
	Version int  `json:"version"`
	Host    Host `json:"host"`
	// Subjects begins with [Native].
	Subjects []*Subject `json:"subjects"`
}

// Host is what the figures were taken on.
type Host struct {
	Processor  string `json:"processor"`
	Processors int    `json:"processors"`
	Kernel     string `json:"kernel"`
	// Load is the mean number of tasks that ran or waited in the minute before.
	Load float64 `json:"load"`
}

func (h Host) String() string {
	return fmt.Sprintf("%d × %s, Linux %s, load %.1f at the start", h.Processors, h.Processor, h.Kernel, h.Load)
}

// Native is the name of the subject that has no wall.
const Native = "native"

// A Subject is a tier, a peer or [Native], with its figures.
type Subject struct {
	Name string `json:"name"`
	// IsTier is set for hotcell's own.
	IsTier bool   `json:"tier"`
	Image  string `json:"image,omitempty"`
	// Emulated is set for a microVM without KVM, whose figures are the emulator's.
	Emulated bool `json:"emulated,omitempty"`
	// Unusable is why no sandbox starts, and the fix. Each measure is then skipped.
	Unusable string              `json:"unusable,omitempty"`
	Trusted  []receipt.Component `json:"trusted,omitempty"`
	// Notes qualify its figures.
	Notes []string `json:"notes,omitempty"`
	// Figures lacks those of a server, unless the subject is a tier.
	Figures map[Measure]*Figure `json:"figures"`
}

// Label is the subject's name, as it must stand beside its figures.
func (s *Subject) Label() string {
	if s.Emulated {
		return s.Name + " (emulated)"
	}
	return s.Name
}

// A Figure is one measure of one subject.
type Figure struct {
	Status Status `json:"status"`
	// Reason is the cause and the fix, for one that is not measured.
	Reason string `json:"reason,omitempty"`
	Unit   string `json:"unit,omitempty"`
	*Summary
	// Ratio, for a speed, is the time as a multiple of the native median.
	Ratio *Summary `json:"ratio,omitempty"`
	// Alive, for density, is how many sandboxes lived and answered at once. Bound is why no more did.
	Alive int    `json:"alive,omitempty"`
	Bound string `json:"bound,omitempty"`
}

// Shown returns what a table or a chart has of a figure, which is nil if there is no number.
func (f *Figure) Shown() *Summary {
	if f == nil {
		return nil
	} else if f.Ratio != nil {
		return f.Ratio
	}
	return f.Summary
}

// String is the median, with the tail in brackets.
func (f *Figure) String() string {
	if f == nil {
		return "-"
	} else if shown := f.Shown(); shown != nil {
		return fmt.Sprintf("%s (%s)", Number(shown.Median), Number(shown.Tail))
	}
	return string(f.Status)
}

// Number writes no more decimals than a benchmark can vouch for.
func Number(value float64) string {
	decimals := 0
	if size := math.Abs(value); size < 0.995 {
		decimals = 2
	} else if size < 99.95 {
		decimals = 1
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

// Remarks returns all that must be read with the subject's figures, a line each.
func (s *Subject) Remarks() (lines []string) {
	if s.Unusable != "" {
		return []string{"skipped: " + s.Unusable}
	}
	// Measures that have one cause share a line.
	var gaps []Figure
	names := map[Figure]string{}
	for _, m := range Measures() {
		if f := s.Figures[m]; f == nil || f.Status == Measured {
			continue
		} else if slices.Contains(gaps, *f) {
			names[*f] += ", " + string(m)
		} else {
			gaps, names[*f] = append(gaps, *f), string(m)
		}
	}
	for _, f := range gaps {
		lines = append(lines, fmt.Sprintf("%s %s: %s", names[f], f.Status, f.Reason))
	}
	if f := s.Figures[Density]; f != nil && f.Status == Measured {
		lines = append(lines, fmt.Sprintf("%d were alive at once, bound by %s", f.Alive, f.Bound))
	}
	var few []string
	for _, m := range Measures() {
		if f := s.Figures[m]; f != nil && f.Status == Measured && f.Samples < 20 {
			few = append(few, fmt.Sprintf("%s %d", m, f.Samples))
		}
	}
	if few != nil {
		lines = append(lines, "so few samples that the tail is the worst of them: "+strings.Join(few, ", "))
	}
	if s.Image != "" {
		lines = append(lines, "its programs are those of "+s.Image+", and native's are the host's")
	}
	if f := s.Figures[Files]; f != nil && f.Status == Measured && (s.Name == string(contract.Process) || s.Name == string(contract.MicroVM)) {
		lines = append(lines, "its files are on disk, and native's in memory")
	}
	return append(lines, s.Notes...)
}

// Failures returns how many measures went wrong.
func (r *Report) Failures() (n int) {
	for _, s := range r.Subjects {
		for _, f := range s.Figures {
			if f.Status == Failed {
				n++
			}
		}
	}
	return n
}
