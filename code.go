package hotcell

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// A Cell is some code to run in a [Sandbox]. It finds the state that those before it in its
// context have left.
type Cell struct {
	Code string
	// Context is the id of a [CodeContext]. Without one, the cell runs in the default context of
	// Language: python, which is the default, javascript, typescript or bash.
	Context, Language string
	// Env holds for this cell alone.
	Env map[string]string
	// Timeout, if set, interrupts the cell, which then ends with an error named TimeoutError. It
	// counts from the cell's own start.
	Timeout time.Duration
	// Each of these that is set is given its part as it comes, and the [Execution] then lacks it.
	Stdout, Stderr io.Writer
	OnResult       func(Result)
}

// An Execution is what a cell gave. The sandbox has chosen all that it says.
type Execution struct {
	// Count is the cell's place in its context, from 1. It starts again when the state is lost.
	Count          int
	Stdout, Stderr string
	Results        []Result
	// Error is nil if the cell ran to its end.
	Error *CellError
}

// Text returns that of the value of the cell's last expression, if it had one.
func (e *Execution) Text() string {
	for _, result := range e.Results {
		if result.Main {
			return result.Text
		}
	}
	return ""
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

// A CellError is what a cell raised, or else why the server ended it. After one named
// OutOfMemoryError or DeadKernelError, the context works but has lost its state.
type CellError struct {
	Name      string `json:"name"`
	Value     string `json:"value"`
	Traceback string `json:"traceback"`
}

func (e *CellError) Error() string { return e.Name + ": " + e.Value }

// RunCode runs a cell, after any others in its context. One that raises an error is no error:
// the execution tells. If ctx ends first, or an output cannot be written, the cell is interrupted
// and its context keeps its state. The execution is never nil, and then has what had come.
func (s *Sandbox) RunCode(ctx context.Context, cell Cell) (*Execution, error) {
	e := new(Execution)
	reply, err := s.interpret(ctx, http.MethodPost, "/execute", map[string]any{
		"code": cell.Code, "context_id": cell.Context, "language": cell.Language, "env_vars": cell.Env,
		"timeout_ms": (cell.Timeout + time.Millisecond - 1).Milliseconds(),
	})
	if err != nil {
		return e, err
	}
	defer reply.Body.Close()
	var stdout, stderr strings.Builder
	defer func() { e.Stdout, e.Stderr = stdout.String(), stderr.String() }()
	for lines := json.NewDecoder(reply.Body); err == nil; {
		var line struct {
			Type  string `json:"type"`
			Count int    `json:"execution_count"`
			Result
			CellError
		}
		if err := lines.Decode(&line); err != nil {
			return e, cmp.Or(context.Cause(ctx), fmt.Errorf("lost the sandbox, which may have ended or been paused: %w", err))
		}
		switch line.Type {
		case "number_of_executions":
			e.Count = line.Count
		case "stdout":
			_, err = io.WriteString(cmp.Or[io.Writer](cell.Stdout, &stdout), line.Text)
		case "stderr":
			_, err = io.WriteString(cmp.Or[io.Writer](cell.Stderr, &stderr), line.Text)
		case "result":
			if cell.OnResult != nil {
				cell.OnResult(line.Result)
			} else {
				e.Results = append(e.Results, line.Result)
			}
		case "error":
			e.Error = &line.CellError
		case "end_of_execution":
			_, _ = io.Copy(io.Discard, reply.Body) // only so that the connection is kept
			return e, nil
		}
	}
	return e, err
}

// A CodeContext is where cells share state.
type CodeContext struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	// Dir is the directory in which it starts.
	Dir string `json:"cwd"`
}

// CreateContext makes a context. The defaults are Python, and the sandbox's working directory.
func (s *Sandbox) CreateContext(ctx context.Context, language, dir string) (made CodeContext, err error) {
	err = s.manage(ctx, http.MethodPost, "/contexts", map[string]string{"language": language, "cwd": dir}, &made)
	return made, err
}

// Contexts returns them all, oldest first. The first two are the defaults of Python and JavaScript,
// unless those have been deleted.
func (s *Sandbox) Contexts(ctx context.Context) (all []CodeContext, err error) {
	err = s.manage(ctx, http.MethodGet, "/contexts", nil, &all)
	return all, err
}

func contextPath(id string) string { return "/contexts/" + url.PathEscape(id) }

// InterruptContext stops the cell that is running in a context, if one is, and keeps the state.
func (s *Sandbox) InterruptContext(ctx context.Context, id string) error {
	return s.manage(ctx, http.MethodPost, contextPath(id)+"/interrupt", nil, nil)
}

// RestartContext wipes a context's state, and kills all that its cells have started.
func (s *Sandbox) RestartContext(ctx context.Context, id string) error {
	return s.manage(ctx, http.MethodPost, contextPath(id)+"/restart", nil, nil)
}

// DeleteContext removes a context, and kills all that its cells have started.
func (s *Sandbox) DeleteContext(ctx context.Context, id string) error {
	return s.manage(ctx, http.MethodDelete, contextPath(id), nil, nil)
}

func (s *Sandbox) manage(ctx context.Context, method, path string, in, out any) error {
	reply, err := s.interpret(ctx, method, path, in)
	if err != nil {
		return err
	}
	return decode(reply, out)
}

// interpret sends a request to the sandbox's interpreter, with in as JSON unless it is nil.
func (s *Sandbox) interpret(ctx context.Context, method, path string, in any) (*http.Response, error) {
	var body bytes.Buffer
	if encoder := json.NewEncoder(&body); in != nil {
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(in); err != nil {
			return nil, err
		}
	}
	header := s.header()
	header.Set("E2b-Sandbox-Port", "49999")
	header.Set("E2b-Traffic-Access-Token", s.TrafficToken)
	header.Set("Content-Type", "application/json")
	return s.client.send(ctx, method, path, header, &body)
}
