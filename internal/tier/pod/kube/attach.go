package kube

import (
	"context"
	"io"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

// Each message begins with the number of its channel.
const stdin, stdout, stderr = 0, 1, 2

const (
	// heartbeat keeps a load balancer from dropping the stream of an idle sandbox.
	heartbeat = 20 * time.Second
	mostWords = 500
)

// A Stream writes a container's stdin and reads its stdout.
type Stream struct {
	conn *websocket.Conn
	// message is what is left of one from stdout.
	message        io.Reader
	closed, broken atomic.Bool

	mu    sync.Mutex
	words []byte
}

// Attach joins a running container. ctx bounds only the handshake.
func (c *Client) Attach(ctx context.Context, pod, container string) (*Stream, error) {
	target := c.pod(pod) + "/attach?stdin=true&stdout=true&stderr=true&container=" + url.QueryEscape(container)
	//nolint:bodyclose // The library does.
	conn, response, err := websocket.Dial(ctx, target, &websocket.DialOptions{HTTPClient: c.http, Subprotocols: []string{"v5.channel.k8s.io", "v4.channel.k8s.io"}})
	if err != nil && response != nil && response.Body != nil && response.StatusCode >= 400 {
		return nil, refusalOf(response)
	} else if err != nil {
		return nil, err
	}
	conn.SetReadLimit(-1) // no message is held whole
	s := &Stream{conn: conn}
	s.keepAlive()
	return s, nil
}

func (s *Stream) keepAlive() {
	time.AfterFunc(heartbeat, func() {
		if _, err := s.Write(nil); err == nil {
			s.keepAlive()
		}
	})
}

func (s *Stream) Write(p []byte) (int, error) {
	if err := s.conn.Write(context.Background(), websocket.MessageBinary, append([]byte{stdin}, p...)); err != nil {
		return 0, s.end()
	}
	return len(p), nil
}

func (s *Stream) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if s.message == nil {
			err = s.next()
		} else if n, err = s.message.Read(p); err == io.EOF { //nolint:errorlint // A wrapped one is the connection's.
			s.message, err = nil, nil
		}
	}
	if err != nil {
		return n, s.end()
	}
	return n, nil
}

// next begins a message, and reads it through unless it is from stdout.
func (s *Stream) next() error {
	_, message, err := s.conn.Reader(context.Background())
	if err != nil {
		return err
	}
	var channel [1]byte
	_, _ = io.ReadFull(message, channel[:]) // a failure recurs below
	switch channel[0] {
	case stdout:
		s.message = message
		return nil
	case stderr:
		said, _ := io.ReadAll(io.LimitReader(message, mostWords)) // as above
		s.mu.Lock()
		s.words = append(s.words, said[:min(len(said), mostWords-len(s.words))]...)
		s.mu.Unlock()
	}
	_, err = io.Copy(io.Discard, message)
	return err
}

func (s *Stream) end() error {
	if s.closed.Load() {
		return io.ErrClosedPipe
	}
	s.broken.Store(true)
	return io.ErrUnexpectedEOF
}

// Close also ends the container's stdin.
func (s *Stream) Close() error {
	s.closed.Store(true)
	_ = s.conn.CloseNow() // the other end may have been first
	return nil
}

// Broken reports whether it ended before it was closed.
func (s *Stream) Broken() bool { return s.broken.Load() }

// Words returns the start of the container's stderr.
func (s *Stream) Words() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.TrimSpace(string(s.words))
}
