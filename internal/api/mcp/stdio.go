package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxMessage bounds one from a client.
const maxMessage = 16 << 20

// ServeStdio holds one conversation on the process's stdin and stdout, until the client goes
// or ctx ends. It returns once the sandbox is destroyed.
func ServeStdio(ctx context.Context, source Source) error {
	c := newConversation(context.WithoutCancel(ctx), source)
	over := make(chan error, 1)
	// Not with ctx, since the SDK's own end waits for a client that may have stopped reading.
	go func() {
		over <- c.server(sdk.ServerOptions{}).Run(context.WithoutCancel(ctx), &sdk.StdioTransport{MaxLineLength: maxMessage})
	}()
	select {
	case <-ctx.Done():
		return c.end("hotcell mcp was told to stop")
	case err := <-over:
		if err != nil && !errors.Is(err, io.EOF) {
			return errors.Join(fmt.Errorf("the conversation broke off: %w", err), c.end("the conversation broke off"))
		}
		return c.end("the conversation is over")
	}
}
