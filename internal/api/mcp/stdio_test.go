package mcp

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`

func TestABadLineIsAnsweredAndTheNextIsHeard(t *testing.T) {
	bad := []string{"{", "[" + ping + "]", ping + ping, "{}", strings.Repeat(" ", maxMessage) + ping}
	var messages, replies strings.Builder
	err := sift(strings.NewReader("\uFEFF"+ping+"\r\n\n"+strings.Join(bad, "\n")+"\n"+ping), &messages, &replies)
	if !errors.Is(err, io.EOF) || messages.String() != ping+"\n"+ping+"\n" || strings.Count(replies.String(), `"error"`) != len(bad) {
		t.Errorf("it ended with %v, passed on %.300q and replied %q", err, &messages, &replies)
	}
}

// Whatever comes in, the SDK reads what is passed on to its end.
func FuzzSift(f *testing.F) {
	for _, seed := range []string{ping, ping + " \r\n[]\nnull\n", `{"jsonrpc":"2.0","id":{},"method":1}`, `{"jsonrpc":"2.0","id":1}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		var messages bytes.Buffer
		_ = sift(strings.NewReader(input), &messages, io.Discard)
		conn, err := (&sdk.IOTransport{Reader: io.NopCloser(&messages)}).Connect(t.Context())
		for err == nil {
			_, err = conn.Read(t.Context())
		}
		if !errors.Is(err, io.EOF) {
			t.Errorf("the SDK stopped at %v", err)
		}
	})
}
