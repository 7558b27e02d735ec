// Package hotcell is the Go client of `hotcell serve`. It makes sandboxes that run many
// commands and cells of code, and one-shot runs under a whole [contract.Contract].
package hotcell

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
)

// DefaultURL is where a server listens unless it is told otherwise.
const DefaultURL = "http://127.0.0.1:7070"

// maxReply bounds a reply that is read whole.
const maxReply = 64 << 20

// A Client acts for the tenant of one key. It is safe for concurrent use.
type Client struct {
	url, key string
	http     *http.Client
}

// Config says how to reach a server.
type Config struct {
	// URL defaults to $E2B_API_URL and then to [DefaultURL], and Key to $E2B_API_KEY.
	// The server prints both.
	URL, Key string
	// Transport, if set, makes the requests, as with TLS settings of your own.
	Transport http.RoundTripper
}

// New returns a client. It does not connect yet.
func New(config Config) (*Client, error) {
	c := &Client{
		url: strings.TrimRight(strings.TrimSpace(cmp.Or(config.URL, os.Getenv("E2B_API_URL"), DefaultURL)), "/"),
		key: strings.TrimSpace(cmp.Or(config.Key, os.Getenv("E2B_API_KEY"))),
		// A redirect would take the key along.
		http: &http.Client{Transport: config.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}
	if u, err := url.Parse(c.url); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, errors.New("the server's URL is not one: write one such as " + DefaultURL)
	} else if c.key == "" {
		return nil, errors.New("there is no API key: set E2B_API_KEY to the one that `hotcell serve` printed, or to one from `hotcell key create`")
	}
	return c, nil
}

// ErrNotFound matches the [Error] for a sandbox, run, file, context or language that is not
// there, and for a command, cell or file of a sandbox that is paused.
var ErrNotFound = errors.New("not found")

// An Error is a server's refusal.
type Error struct {
	// Status is HTTP's.
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

// Is makes [errors.Is] know [ErrNotFound].
func (e *Error) Is(target error) bool {
	gone := e.Status == http.StatusBadGateway && e.Message == "The sandbox was not found"

	return target == ErrNotFound && (e.Status == http.StatusNotFound || gone)
}

// send makes a request, and returns its reply if that is a success.
func (c *Client) send(ctx context.Context, method, path string, header http.Header, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, body)
	if err != nil {
		return nil, err
	}
	request.Header = header
	label(request)
	reply, err := c.http.Do(request)
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return nil, fmt.Errorf("cannot reach the server: %w: start `hotcell serve`, or set E2B_API_URL to where it is", failure)
	} else if err != nil || reply.StatusCode/100 == 2 {
		return reply, err
	}
	return nil, refusalOf(reply)
}

func refusalOf(reply *http.Response) error {
	var refusal struct{ Message string }
	if strings.HasPrefix(reply.Header.Get("Content-Type"), "text/plain") {
		defer reply.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(reply.Body, 4096)) // the status may have to do
		refusal.Message = strings.TrimSpace(string(text))
	} else {
		_ = decode(reply, &refusal) // a proxy's is no JSON
	}
	return &Error{reply.StatusCode, cmp.Or(refusal.Message, "the server answered "+reply.Status)}
}

// piped returns a body that write fills. Unlike a caller's own reader, it stops blocking
// when ctx ends, which the transport waits for.
func piped(ctx context.Context, write func(io.Writer) error) (body io.Reader, done func()) {
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(write(writer)) }()
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	return reader, func() {
		stop()
		_ = reader.Close()
	}
}

func decode(reply *http.Response, into any) error {
	defer reply.Body.Close()
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxReply))
	if err == nil && into != nil {
		err = json.Unmarshal(body, into)
	}
	if err != nil {
		return fmt.Errorf("cannot read the server's reply: %w", err)
	}
	return nil
}

func (c *Client) header(contentType string) http.Header {
	return http.Header{"X-Api-Key": {c.key}, "Content-Type": {contentType}}
}

// call sends in as JSON unless it is nil, and reads the reply into out. It returns the
// token of the next page, if there is one.
func (c *Client) call(ctx context.Context, method, path string, in, out any) (next string, err error) {
	var body []byte
	if in != nil {
		if body, err = json.Marshal(in); err != nil {
			return "", err
		}
	}
	reply, err := c.send(ctx, method, path, c.header("application/json"), bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	return reply.Header.Get("X-Next-Token"), decode(reply, out)
}
