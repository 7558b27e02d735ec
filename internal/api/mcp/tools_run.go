package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

const runAdvice = "To see them, write the output to a file and read parts of it."

type codeArguments struct {
	Code     string  `json:"code" jsonschema:"the code to run"`
	Language string  `json:"language,omitempty" jsonschema:"python (the default), javascript, typescript or bash"`
	Timeout  float64 `json:"timeout_seconds,omitempty" jsonschema:"interrupt it after this long, if that is less than the limit for each call"`
}

// codeSchema is that of [codeArguments], for a sandbox that has only some languages. It is text, since
// the SDK's cache would keep each conversation's *jsonschema.Schema for good.
func (s *Source) codeSchema() json.RawMessage {
	schema, _ := jsonschema.For[codeArguments](nil) // the SDK derives the same for other sandboxes
	choices := []string{s.defaultLanguage() + " (the default)"}
	schema.Properties["language"].Description = strings.Join(append(choices, s.Languages[min(len(s.Languages), 1):]...), " or ")
	text, _ := json.Marshal(schema) // one that was derived is valid
	return text
}

// defaultLanguage is, where there is none yet, the one that a single command fetches.
func (s *Source) defaultLanguage() string {
	switch {
	case len(s.Languages) > 0:
		return s.Languages[0]
	case s.Modules:
		return "javascript"
	default:
		return "python"
	}
}

func (c *conversation) runCode(ctx context.Context, a codeArguments, r *reply) error {
	r.advice, r.terminal = runAdvice, true
	return c.use(ctx, r, a.Timeout, func(ctx context.Context, box Sandbox) error {
		return box.RunCode(ctx, cmp.Or(strings.TrimSpace(a.Language), c.defaultLanguage()), a.Code, r)
	})
}

type commandArguments struct {
	Command string  `json:"command" jsonschema:"the command line, with any pipes and redirections"`
	Timeout float64 `json:"timeout_seconds,omitempty" jsonschema:"kill it after this long, if that is less than the limit for each call"`
}

func (c *conversation) runCommand(ctx context.Context, a commandArguments, r *reply) error {
	r.advice, r.terminal = runAdvice, true
	return c.use(ctx, r, a.Timeout, func(ctx context.Context, box Sandbox) error {
		exit, err := box.Exec(ctx, []string{"bash", "-c", a.Command}, r)
		if errors.Is(err, errNotStarted) { // a small image has no bash
			exit, err = box.Exec(ctx, []string{"sh", "-c", a.Command}, r)
		}
		if exit.Limit != "" {
			r.line("[Killed: %s.]", exit.Limit)
		}
		if r.failed = exit.Code != 0; r.failed {
			r.line("[Exit code %d.]", exit.Code)
		}
		return err
	})
}
