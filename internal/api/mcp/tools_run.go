package mcp

import (
	"cmp"
	"context"
	"errors"
	"strings"
)

const runAdvice = "To see them, write the output to a file and read parts of it."

type codeArguments struct {
	Code     string  `json:"code" jsonschema:"the code to run"`
	Language string  `json:"language,omitempty" jsonschema:"python (the default), javascript, typescript or bash"`
	Timeout  float64 `json:"timeout_seconds,omitempty" jsonschema:"interrupt it after this long, if that is less than the limit for each call"`
}

func (c *conversation) runCode(ctx context.Context, a codeArguments, r *reply) error {
	r.advice, r.terminal = runAdvice, true
	return c.use(ctx, r, a.Timeout, func(ctx context.Context, box Sandbox) error {
		return box.RunCode(ctx, cmp.Or(strings.TrimSpace(a.Language), "python"), a.Code, r)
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
