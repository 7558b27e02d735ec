package mcp

import (
	"context"
	"fmt"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hotcell-sandbox/hotcell/internal/release"
)

// server returns the conversation's tools.
func (c *conversation) server(options sdk.ServerOptions) *sdk.Server {
	options.Instructions, options.Capabilities = c.instructions(), &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}}
	s := sdk.NewServer(&sdk.Implementation{Name: "hotcell", Version: release.Version()}, &options)
	// By default, a client takes a tool to be destructive and to reach the world.
	online := new(c.Internet || len(c.Contract.Network.Allow)+len(c.Contract.Operation) > 0)
	runs, writes := &sdk.ToolAnnotations{OpenWorldHint: online}, &sdk.ToolAnnotations{OpenWorldHint: new(false)}
	reads := &sdk.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
	adds := &sdk.ToolAnnotations{DestructiveHint: new(false), OpenWorldHint: new(false)}
	cut := fmt.Sprintf("Past %d KiB, the middle is cut. ", 2*kept>>10)

	if c.Modules {
		offer(s, c, c.runCode, &sdk.Tool{Name: "run_code", Annotations: runs, InputSchema: c.codeSchema(), Description: "Run code in the sandbox, like a cell of a notebook: " +
			"each language keeps its variables between calls. Returns what is printed, the last expression's value and any traceback. " + c.languages() + " " + cut + c.terms()})
	} else {
		add(s, c, c.runCode, "run_code", runs,
			"Run Python, JavaScript, TypeScript or bash in the sandbox, like a cell of a notebook: each language keeps its variables and "+
				"imports between calls, even after an error or a timeout. Returns what is printed, the last expression's value, any "+
				"traceback, and matplotlib's plots as images. "+cut+c.terms())
		add(s, c, c.runCommand, "run_command", runs,
			"Run a shell command in the sandbox's working directory, in a fresh bash with no stdin. Returns stdout and stderr together, and "+
				"the exit code unless it is 0. To leave a process running, redirect its output to a file and end with &. "+cut+c.terms())
	}
	add(s, c, c.readFile, "read_file", reads,
		"Read a text file or view an image (PNG, JPEG, GIF or WebP) in the sandbox. "+cut+"Ask for a range of lines to see that part.")
	add(s, c, c.writeFile, "write_file", writes,
		"Create or replace a file in the sandbox, and any folders above it. The user's own files are not touched.")
	add(s, c, c.listFiles, "list_files", reads,
		"List a folder in the sandbox, with the size of each file in bytes. Folders end in /.")
	add(s, c, c.saveFile, "save_file", adds,
		"Give the user a file from the sandbox, such as a report, a data set or a plot. It outlasts the sandbox, and replaces "+
			"nothing. Returns where it went: tell the user. For a folder, make an archive first.")
	if c.hasWorkspace() {
		add(s, c, c.getPatch, "get_patch", adds,
			"Get all that has changed in the working directory since the sandbox began, as a patch for git apply. What git ignores "+
				"is left out. "+cut+"With save_as, the user gets the whole patch as a file.")
	}
	add(s, c, c.reset, "reset", writes,
		"Destroy the sandbox with all its variables, files and processes. The next call gets a fresh one. Saved files stay.")
	return s
}

// add offers a tool. The SDK refuses arguments that A does not have.
func add[A any](s *sdk.Server, c *conversation, do func(context.Context, A, *reply) error, name string, hints *sdk.ToolAnnotations, description string) {
	offer(s, c, do, &sdk.Tool{Name: name, Description: description, Annotations: hints})
}

func offer[A any](s *sdk.Server, c *conversation, do func(context.Context, A, *reply) error, tool *sdk.Tool) {
	sdk.AddTool(s, tool, func(ctx context.Context, request *sdk.CallToolRequest, arguments A) (*sdk.CallToolResult, any, error) {
		return c.answer(ctx, request, func(ctx context.Context, r *reply) error { return do(ctx, arguments, r) }), nil, nil
	})
}

func (c *conversation) reset(ctx context.Context, _ struct{}, r *reply) error {
	err := c.inTurn(ctx, func() error { return c.drop("the conversation was reset") })
	if err == nil {
		r.line("The sandbox is destroyed. The next call gets a fresh one.")
	}
	return err
}
