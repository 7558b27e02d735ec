package wasm

import (
	"fmt"

	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// handle serves one request of the host's.
func (w *wall) handle(stream *mux.Stream) {
	var request wire.Request
	err := wire.Read(stream, &request, wire.MaxRequest)
	w.mu.Lock()
	p := w.processes[request.Process]
	w.mu.Unlock()
	// An error below means that the host has gone, so there is nobody to tell.
	switch {
	case err != nil:
	case request.Op == wire.Attach:
		if p != nil && p.attach(stream, request.Fd) {
			return // the process has it now, so it takes no goroutine
		}
	case request.Op == wire.Export && request.Export != nil:
		_ = export(stream, w.files, request.Export)
	case request.Op == wire.Changes && request.Survey != nil:
		_ = survey(stream, w.files, request.Survey)
	case request.Op == wire.Fetch && request.Survey != nil:
		_ = fetch(stream, w.files, request.Survey)
	default:
		reply, err := w.answer(stream, &request, p)
		if err != nil {
			reply.Error = fmt.Sprintf("%.1000v", err)
		}
		_ = wire.Write(stream, reply)
	}
	_ = stream.Close()
}

func (w *wall) answer(stream *mux.Stream, request *wire.Request, p *process) (reply wire.Reply, err error) {
	switch op := request.Op; {
	case op == wire.Start && request.Command != nil && p == nil:
		reply, err = w.start(request.Process, request.Command)
	case op == wire.Wait && p != nil:
		select {
		case <-p.exited:
			reply.Exit = p.exit
		case <-stream.Closed():
		}
	case op == wire.Signal && request.Process == 0:
		for _, p := range w.living() {
			err = p.signal(request.Signal)
		}
	case (op == wire.Signal || op == wire.SignalTree) && p != nil: // a module starts no other
		err = p.signal(request.Signal)
	case op == wire.Release && p != nil:
		w.forget(request.Process)
	case op == wire.Flush: // there are no connections
	case op == wire.Measure:
		reply.Usage = w.measure()
	case op == wire.Terminate, op == wire.Abort:
		err = w.killAll()
		reply.Usage = w.measure()
	default:
		err = fmt.Errorf("the wasm tier cannot do %q for process %d", op, request.Process)
	}
	return reply, err
}

func (w *wall) forget(id int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.processes, id)
}

func (w *wall) measure() wire.Usage {
	used := w.files.Usage()
	usage := wire.Usage{Disk: used.Bytes, Inodes: used.Inodes}
	for _, p := range w.living() {
		usage.OpenFiles = max(usage.OpenFiles, p.openFiles.Load())
	}
	return usage
}
