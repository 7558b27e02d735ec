package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxMessage bounds one from a client.
const maxMessage = 16 << 20

// ServeStdio holds one conversation on the process's stdin and stdout, until the client goes
// or ctx ends. It returns once the sandbox is destroyed.
func ServeStdio(ctx context.Context, source Source) error {
	c := newConversation(context.WithoutCancel(ctx), source)
	messages, sifted := io.Pipe()
	go func() { sifted.CloseWithError(sift(os.Stdin, sifted, os.Stdout)) }()
	transport, over := &sdk.IOTransport{Reader: messages, Writer: unclosed{os.Stdout}, MaxLineLength: -1}, make(chan error, 1)
	// Not with ctx, since the SDK's own end waits for a client that may have stopped reading.
	go func() { over <- c.server(sdk.ServerOptions{}).Run(context.WithoutCancel(ctx), transport) }()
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

// unclosed keeps stdout's descriptor from passing to the next file that is opened.
type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

// sift passes on each line that is a message, and answers any other with an error. The SDK
// would end the conversation there, and the sandbox with it.
func sift(from io.Reader, messages, replies io.Writer) error {
	for lines := bufio.NewReaderSize(from, 64<<10); ; {
		var line []byte
		readErr := bufio.ErrBufferFull
		for errors.Is(readErr, bufio.ErrBufferFull) {
			var piece []byte
			if piece, readErr = lines.ReadSlice('\n'); len(line) <= maxMessage {
				line = append(line, piece...)
			}
		}
		var err error
		switch message := bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))); {
		case len(line) > maxMessage:
			err = refuse(replies, jsonrpc.CodeInvalidRequest, fmt.Sprintf("a message may have %d MiB: send large data in parts", maxMessage>>20))
		case len(message) == 0:
		case !json.Valid(message):
			err = refuse(replies, jsonrpc.CodeParseError, "the line is not JSON: send one message on each line")
		case !isMessage(message):
			err = refuse(replies, jsonrpc.CodeInvalidRequest, "the line is not a message of JSON-RPC 2.0: send one on each line, and no batch")
		default:
			_, err = messages.Write(append(message, '\n'))
		}
		if err = cmp.Or(err, readErr); err != nil {
			return err
		}
	}
}

func isMessage(text []byte) bool {
	_, err := jsonrpc.DecodeMessage(text)
	return err == nil
}

// refuse makes one write, as the SDK does, so that neither tears the other's line.
func refuse(to io.Writer, code int, message string) error {
	_, err := fmt.Fprintf(to, `{"jsonrpc":"2.0","id":null,"error":{"code":%d,"message":%q}}`+"\n", code, message)
	return err
}
