package guest

import (
	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// A Process is a command in a sandbox.
type Process struct {
	// ID names the process to [Client.Attach], in a later session too.
	ID int
	// Pid is its id inside, by the agent's word.
	Pid                   int
	Stdin, Stdout, Stderr *mux.Stream

	client *Client
}

// An ExecError means that the sandbox is sound but the program cannot be run.
type ExecError struct {
	// Status is [wire.CannotExecute], [wire.NotFound] or [wire.NoFolder].
	Status int
	Cause  error
}

func (e *ExecError) Error() string { return e.Cause.Error() }

// Start starts a command and attaches to it.
func (c *Client) Start(command *wire.Command) (*Process, error) {
	id := int(c.lastID.Add(1))
	reply, err := c.call(wire.Request{Op: wire.Start, Process: id, Command: command})
	if err != nil && (reply.Status == wire.CannotExecute || reply.Status == wire.NotFound || reply.Status == wire.NoFolder) {
		return nil, &ExecError{reply.Status, err}
	} else if err != nil {
		return nil, err
	}
	p, err := c.Attach(id)
	if err == nil {
		p.Pid = reply.Pid
	}
	return p, err
}

// Adopt has the agent take a process that was forked into the sandbox for a command, and
// returns its id.
func (c *Client) Adopt(pid int) (id int, err error) {
	id = int(c.lastID.Add(1))
	_, err = c.call(wire.Request{Op: wire.Adopt, Process: id, Pid: pid})
	return id, err
}

// Attach takes over the stdio of a process that has been started.
func (c *Client) Attach(id int) (*Process, error) {
	defer c.watchdog(c.patience).Stop()
	p := &Process{ID: id, client: c}
	for fd, stream := range []**mux.Stream{&p.Stdin, &p.Stdout, &p.Stderr} {
		var err error
		if *stream, err = c.open(wire.Request{Op: wire.Attach, Process: id, Fd: fd}); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// Wait waits for the process to end. Only closing the client interrupts it.
func (p *Process) Wait() (wire.Exit, error) {
	reply, err := p.client.exchange(wire.Request{Op: wire.Wait, Process: p.ID})
	return reply.Exit, err
}

// Signal signals the process's group.
func (p *Process) Signal(signal int) error {
	_, err := p.client.call(wire.Request{Op: wire.Signal, Process: p.ID, Signal: signal})
	return err
}

// SignalTree signals the process and all that it has started, if it began with Tree set.
func (p *Process) SignalTree(signal int) error {
	_, err := p.client.call(wire.Request{Op: wire.SignalTree, Process: p.ID, Signal: signal})
	return err
}

// Release closes the process's streams, and has the agent forget it.
func (p *Process) Release() {
	defer p.client.watchdog(p.client.patience).Stop()
	// Each fails only if the agent is lost, and the process with it.
	for _, stream := range []*mux.Stream{p.Stdin, p.Stdout, p.Stderr} {
		_ = stream.Close()
	}
	_, _ = p.client.exchange(wire.Request{Op: wire.Release, Process: p.ID})
}

// Resize changes the size of the process's terminal.
func (p *Process) Resize(size wire.Size) error {
	_, err := p.client.call(wire.Request{Op: wire.Resize, Process: p.ID, Size: &size})
	return err
}

// Drain brings the last output of an ended process to the host, where it waits
// to be read. A slow reader then no longer keeps the sandbox alive.
func (p *Process) Drain() error {
	defer p.client.watchdog(p.client.patience).Stop()
	for _, stream := range []*mux.Stream{p.Stdout, p.Stderr} {
		stream.Grant(wire.MaxDrain + mux.MaxFrame)
		<-stream.Ended()
	}
	if err := p.client.session.Err(); err != nil {
		return p.client.lost(err)
	}
	return nil
}
