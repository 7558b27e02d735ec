//go:build linux

package api

import (
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// patience is how long a client may stall in the middle of a request or a reply. A
// stream has no limit as a whole, so the limit is on each read and write.
const patience = time.Minute

// Setting a deadline, below, fails only on a connection that has been closed or taken over.

type patientWriter struct {
	http.ResponseWriter
	control *http.ResponseController
	body    patientBody
}

type patientBody struct {
	io.ReadCloser
	control *http.ResponseController
	ended   atomic.Bool
}

func withPatience(w http.ResponseWriter, r *http.Request) (*patientWriter, *http.Request) {
	control := http.NewResponseController(w)
	patient := &patientWriter{w, control, patientBody{ReadCloser: r.Body, control: control}}
	if r.Body != http.NoBody {
		// Also for the server itself, which reads what a handler has left.
		_ = control.SetReadDeadline(time.Now().Add(patience))
		r = r.WithContext(r.Context())
		r.Body = &patient.body
	}
	return patient, r
}

// finish bounds what the server has yet to flush. A proxy may still be reading the body,
// and must not set a deadline on the next request.
func (w *patientWriter) finish() {
	w.body.ended.Store(true)
	w.arm()
}

func (b *patientBody) Read(p []byte) (int, error) {
	// After the body, the server reads only to learn that the client has gone, and
	// would take a deadline for that.
	if !b.ended.Load() {
		_ = b.control.SetReadDeadline(time.Now().Add(patience))
	}
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.ended.Store(true)
	}
	return n, err
}

func (w *patientWriter) arm() { _ = w.control.SetWriteDeadline(time.Now().Add(patience)) }

func (w *patientWriter) WriteHeader(status int) {
	w.arm() // an interim reply is sent at once
	w.ResponseWriter.WriteHeader(status)
}

func (w *patientWriter) Write(p []byte) (int, error) {
	w.arm()
	return w.ResponseWriter.Write(p)
}

// FlushError is what [http.ResponseController] calls.
func (w *patientWriter) FlushError() error {
	w.arm()
	return w.control.Flush()
}

// Flush implements [http.Flusher]. The next write reports a failure.
func (w *patientWriter) Flush() { _ = w.FlushError() }

// Unwrap is for [http.ResponseController].
func (w *patientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
