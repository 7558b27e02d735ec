package broker

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/egress/secret"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
)

// MaxResult bounds the body of a provider's reply.
const MaxResult = 1 << 20

// An answer is what came of one request.
type answer struct {
	// status is zero if no reply came. result is its body as JSON, if it had one that could be read.
	status int
	result json.RawMessage
	// fault is why there is no status or no result.
	fault string
	// unsent is set if it is certain that no provider has seen the request.
	unsent bool
}

// send makes a request once, on a connection of its own: package http would repeat one that
// has an idempotency key, if a connection that it had used before were to break. It follows no
// redirect, which could take the credential anywhere.
func send(ctx context.Context, timeout time.Duration, hidden []string, build func(context.Context) (*http.Request, error)) answer {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errSilence(timeout))
	defer cancel()
	var connected atomic.Bool
	request, err := build(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}))
	if err != nil {
		return answer{fault: err.Error(), unsent: true}
	}
	var mask secret.Masker
	for _, value := range hidden {
		mask.Add(value)
	}
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true, Protocols: new(http.Protocols),
		MaxResponseHeaderBytes: 256 << 10, TLSHandshakeTimeout: timeout,
	}
	transport.Protocols.SetHTTP1(true)     // HTTP/2's has retries of its own
	defer transport.CloseIdleConnections() // which also ends a dial that is under way
	reply, err := transport.RoundTrip(request)
	switch timedOut, _ := errors.AsType[net.Error](err); {
	case err != nil && ctx.Err() != nil:
		return answer{fault: context.Cause(ctx).Error()}
	case err != nil && !connected.Load():
		return answer{fault: "the provider could not be reached: " + mask.Text(cause(err)), unsent: timedOut == nil || !timedOut.Timeout()}
	case err != nil:
		return answer{fault: fmt.Sprintf("the reply was lost: %.200s", mask.Text(cause(err)))}
	}
	defer reply.Body.Close()
	a := answer{status: reply.StatusCode}
	if a.status < http.StatusOK {
		return a // its body is the connection, which no deadline ends
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, MaxResult+1))
	switch encoding := reply.Header.Get("Content-Encoding"); {
	case err != nil:
		a.fault = "the reply broke off"
	case len(body) > MaxResult:
		a.fault = fmt.Sprintf("the reply is over %d MiB", MaxResult>>20)
	case len(body) > 0 && encoding != "" && encoding != "identity":
		a.fault = "the reply is in an encoding that cannot be searched for the credential"
	case len(bytes.TrimSpace(body)) > 0:
		a.result = asJSON(mask.Text(string(body)))
	}
	return a
}

func errSilence(timeout time.Duration) error { return fmt.Errorf("no reply came within %s", timeout) }

// cause leaves out the addresses that an error has gathered on its way up.
func cause(err error) string {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return lookup.Err
	} else if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return "its certificate is for another name"
	}
	for inner := err; inner != nil; inner = errors.Unwrap(err) {
		err = inner
	}
	return err.Error()
}

// asJSON makes a string of what is not JSON.
func asJSON(body string) json.RawMessage {
	var compact bytes.Buffer
	// It must not nest so deep that a record which holds it could not be read.
	if json.Valid([]byte("[[[["+body+"]]]]")) && json.Compact(&compact, bytes.ToValidUTF8([]byte(body), []byte("\uFFFD"))) == nil {
		return compact.Bytes()
	}
	quoted, _ := json.Marshal(body) // a string always encodes
	return quoted
}

// verdict says what an answer shows of a write.
func (a *answer) verdict() (receipt.Standing, string) {
	said := fmt.Sprint("the provider answered ", a.status)
	switch status := a.status; {
	case a.unsent:
		return receipt.NotDone, a.fault
	case status == 0:
		return receipt.Unknown, a.fault
	case status/100 == 2 && a.fault != "":
		return receipt.Confirmed, said + ", but " + a.fault
	case status/100 == 2:
		return receipt.Confirmed, said
	// A conflict is also the answer to a key whose write is under way, and 499 is a proxy's word for a hang-up.
	case status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusConflict && status != 499:
		return receipt.NotDone, said
	default:
		return receipt.Unknown, said
	}
}
