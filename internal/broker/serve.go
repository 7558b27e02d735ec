package broker

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/hotcell-sandbox/hotcell/internal/broker/endpoint"
	"github.com/hotcell-sandbox/hotcell/internal/broker/operation"
)

const maxHeaders = 16 << 10

// Serve answers the one HTTP request of a sandbox's connection, and closes it. A sandbox that
// is slow to write or to read holds up only its own calls.
func (h *Holder) Serve(conn io.ReadWriteCloser) {
	defer conn.Close()
	defer context.AfterFunc(h.ctx, func() { _ = conn.Close() })()
	limited := &io.LimitedReader{R: pacedReader{h, conn}, N: maxHeaders}
	request, err := http.ReadRequest(bufio.NewReader(limited))
	leave, ok := h.enter(h.ctx)
	if !ok {
		return
	}
	defer leave()
	r := refusalOf(http.StatusBadRequest, "this is no HTTP/1 request, or its headers are over %d KiB", maxHeaders>>10)
	if err == nil {
		// Room for chunks, and for the rest of a body that is too large, whose sender reads nothing until it has written all.
		limited.N = 16 * operation.MaxArguments
		r = h.answer(request, conn)
	}
	body := r.encode()
	// A sandbox that has gone cannot be told.
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		r.code, http.StatusText(r.code), len(body), body)
}

// A pacedReader bounds the host's time that a sandbox can take with what is no call at all.
type pacedReader struct {
	*Holder
	io.Reader
}

func (r pacedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p[:min(len(p), maxIntake)])
	return n, cmp.Or(err, r.intake.WaitN(r.ctx, n))
}

func (h *Holder) answer(request *http.Request, conn io.Writer) reply {
	if strings.EqualFold(request.Header.Get("Expect"), "100-continue") {
		_, _ = io.WriteString(conn, "HTTP/1.1 100 Continue\r\n\r\n") // the read that follows fails too
	}
	arguments, err := io.ReadAll(io.LimitReader(request.Body, operation.MaxArguments+1))
	_, _ = io.Copy(io.Discard, request.Body) // there is a refusal either way
	name, keys := strings.TrimPrefix(request.URL.Path, "/"), request.Header.Values(operation.KeyHeader)
	switch {
	case err != nil:
		return refusalOf(http.StatusBadRequest, "the body broke off")
	// An argument in a query would be overlooked.
	case request.URL.RawQuery != "" || request.Method != http.MethodPost && (request.Method != http.MethodGet || name != ""):
		return refusalOf(http.StatusBadRequest, "call an operation with POST $%s/NAME and its arguments as the JSON body; GET $%[1]s/ lists them", endpoint.Variable)
	case len(keys) > 1 || len(keys) == 1 && keys[0] == "":
		return refusalOf(http.StatusBadRequest, "give one %s that is not empty, or none", operation.KeyHeader)
	}
	return h.call(name, request.Header.Get(operation.KeyHeader), arguments)
}
