package interpreter

import (
	"encoding/json"
	"time"
)

// A Cell is some code to run.
type Cell struct {
	Code string
	// Context is an id. Without one, the cell runs in the default context of Language,
	// which is as [ParseLanguage] reads it.
	Context, Language string
	// Env holds for this cell alone.
	Env map[string]string
	// Timeout, if set, interrupts the cell. It counts neither the wait for other cells, nor
	// the start of the kernel, nor a pause.
	Timeout time.Duration
}

// A Kind says what an [Event] is.
type Kind int

// The kinds.
const (
	// Queued comes first, if the cell must wait for another.
	Queued Kind = iota
	// Started has Count, and comes before all that the cell gives.
	Started
	// Stdout and Stderr have Text.
	Stdout
	Stderr
	// Shown has Result.
	Shown
	// Failed has Error. It comes last, if at all.
	Failed
)

// An Event is something that a cell has given. All its text is the sandbox's choice.
type Event struct {
	Kind Kind
	// Count is the cell's place among those of its kernel, from 1.
	Count int
	// Text is whole characters. A byte that is not UTF-8 has become U+FFFD.
	Text   string
	Result *Result
	Error  *Error
}

// A Result is one value, in each form that it has.
type Result struct {
	// Main is set for the value of the cell's last expression, and not for what it displays.
	Main       bool   `json:"is_main_result"`
	Text       string `json:"text"`
	HTML       string `json:"html,omitempty"`
	Markdown   string `json:"markdown,omitempty"`
	SVG        string `json:"svg,omitempty"`
	LaTeX      string `json:"latex,omitempty"`
	JavaScript string `json:"javascript,omitempty"`
	PNG        []byte `json:"png,omitempty"`
	JPEG       []byte `json:"jpeg,omitempty"`
	PDF        []byte `json:"pdf,omitempty"`
	// Data is a DataFrame's columns, Chart what a plot shows, and Extra the other forms by MIME type.
	JSON  json.RawMessage `json:"json,omitempty"`
	Data  json.RawMessage `json:"data,omitempty"`
	Chart json.RawMessage `json:"chart,omitempty"`
	Extra json.RawMessage `json:"extra,omitempty"`
}

// An Error is what a cell raised, or else why the host ended it.
type Error struct {
	Name      string `json:"name"`
	Value     string `json:"value"`
	Traceback string `json:"traceback"`
}

// The names of the errors that the host gives.
const (
	Interrupted = "KeyboardInterrupt"
	TimedOut    = "TimeoutError"
	OverOutput  = "OutputLimitError"
	// With these two, the context has lost its state.
	OutOfMemory = "OutOfMemoryError"
	KernelDied  = "DeadKernelError"
)
