package guest

import (
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// A mockAgent answers one request. Its channel is there to be abused.
type mockAgent func(request *wire.Request, stream *mux.Stream, channel net.Conn)

// withAgent runs test on a fake clock, with a client of a mock agent.
func withAgent(t *testing.T, agent mockAgent, test func(*testing.T, *Client)) {
	synctest.Test(t, func(t *testing.T) {
		host, inside := net.Pipe()
		go func() {
			_ = mux.Serve(inside, func(stream *mux.Stream) {
				var request wire.Request
				if wire.Read(stream, &request, wire.MaxRequest) == nil {
					agent(&request, stream, inside)
				}
			})
		}()
		c, err := Connect(host, Patience)
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		test(t, c)
	})
}

func replying(reply any) mockAgent {
	return func(_ *wire.Request, stream *mux.Stream, _ net.Conn) {
		_ = wire.Write(stream, reply)
		_ = stream.Close()
	}
}

func wantLost(t *testing.T, within time.Duration, call func() error) {
	t.Helper()
	began := time.Now()
	if err := call(); !errors.Is(err, ErrLost) || time.Since(began) > within {
		t.Errorf("got %v after %v, want ErrLost within %v", err, time.Since(began), within)
	}
}

func TestConnectGivesUp(t *testing.T) {
	for name, agent := range map[string]func(net.Conn){
		"deaf":   func(net.Conn) {},
		"silent": func(c net.Conn) { _, _ = io.Copy(io.Discard, c) },
		"dead":   func(c net.Conn) { _ = c.Close() },
		"junk": func(c net.Conn) {
			_, _ = c.Read(make([]byte, 100))
			_, _ = c.Write(make([]byte, 100))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				host, inside := net.Pipe()
				go agent(inside)
				wantLost(t, Patience, func() error { _, err := Connect(host, Patience); return err })
				if _, err := host.Write([]byte{0}); err == nil {
					t.Error("the channel is still open")
				}
			})
		})
	}
}

func TestCallsGiveUp(t *testing.T) {
	calls := map[string]func(*Client) error{
		"start":     func(c *Client) error { _, err := c.Start(&wire.Command{}); return err },
		"measure":   func(c *Client) error { _, err := c.Measure(); return err },
		"terminate": func(c *Client) error { _, err := c.Terminate(); return err },
		"signalAll": func(c *Client) error { return c.SignalAll(15) },
		"signal":    func(c *Client) error { return (&Process{client: c}).Signal(2) },
		"resize":    func(c *Client) error { return (&Process{client: c}).Resize(wire.Size{}) },
	}
	for fault, c := range map[string]struct {
		agent  mockAgent
		within time.Duration
	}{
		"silent":             {func(*wire.Request, *mux.Stream, net.Conn) {}, Patience},
		"half a reply":       {func(_ *wire.Request, s *mux.Stream, _ net.Conn) { _, _ = s.Write([]byte{0, 0, 0, 2, '{'}) }, Patience},
		"dies":               {func(_ *wire.Request, _ *mux.Stream, c net.Conn) { _ = c.Close() }, 0},
		"no reply":           {func(_ *wire.Request, s *mux.Stream, _ net.Conn) { _ = s.Close() }, 0},
		"a junk frame":       {func(_ *wire.Request, _ *mux.Stream, c net.Conn) { _, _ = c.Write(make([]byte, 8)) }, 0},
		"a junk reply":       {replying("junk"), 0},
		"junk with a status": {replying(map[string]any{"status": wire.NotFound, "exit": "junk"}), 0},
		"too much":           {replying(wire.Reply{Error: strings.Repeat("x", wire.MaxReply)}), 0},
	} {
		for name, call := range calls {
			t.Run(fault+"/"+name, func(t *testing.T) {
				withAgent(t, c.agent, func(t *testing.T, client *Client) {
					within := c.within
					if name == "measure" {
						within *= 6 // nothing waits for it
					}
					wantLost(t, within, func() error { return call(client) })
				})
			})
		}
	}
}

func TestIdleAgentIsKept(t *testing.T) {
	withAgent(t, replying(wire.Reply{Usage: wire.Usage{Disk: 7}}), func(t *testing.T, c *Client) {
		for range 2 {
			time.Sleep(time.Hour)
			if usage, err := c.Measure(); usage.Disk != 7 || err != nil {
				t.Errorf("got %+v, %v", usage, err)
			}
		}
	})
}

func TestStartTellsTheProgramsFault(t *testing.T) {
	for status, programs := range map[int]bool{0: false, 1: false, wire.CannotExecute: true, wire.NotFound: true} {
		withAgent(t, replying(wire.Reply{Error: strings.Repeat("x", 5000), Status: status}), func(t *testing.T, c *Client) {
			_, err := c.Start(&wire.Command{})
			failure, ok := errors.AsType[*ExecError](err)
			if err == nil || len(err.Error()) > 500 || ok != programs || ok && failure.Status != status {
				t.Errorf("status %d gave %T %.600v", status, err, err)
			}
		})
	}
}

func TestAnAgentThatTheHostHasStoppedIsNotLost(t *testing.T) {
	thawed := func(request *wire.Request, stream *mux.Stream, channel net.Conn) {
		if request.Op == wire.Signal {
			time.Sleep(time.Hour + Patience/2)
			replying(wire.Reply{})(request, stream, channel)
		}
	}
	withAgent(t, thawed, func(t *testing.T, c *Client) {
		c.Excuse(true)
		time.AfterFunc(time.Hour-time.Second, func() { c.Excuse(false) })
		if err := c.SignalAll(0); err != nil {
			t.Errorf("a request across a pause gave %v", err)
		}
		c.Excuse(true)
		wantLost(t, 2*Patience, func() error { _, err := c.Terminate(); return err })
	})
}
