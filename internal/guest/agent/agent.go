//go:build linux

// Package agent is the first process inside a sandbox. It starts commands,
// carries their stdio, reaps orphans and streams exports, all at the host's
// request. No promise depends on it, and it holds no secret.
//
// Any program that imports this package becomes the agent when it is executed
// under [Name].
package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/mux"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
)

// The agent is entered here rather than from main so that it does not wait for
// the rest of the program to be initialized. Keep this package's imports few.
func init() {
	if !isAgent() {
		return
	}
	// This goroutine is tied to the main thread, which would slow each wake-up.
	go func() {
		if err := run(); !errors.Is(err, io.EOF) {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}()
	<-resumeInit
}

// An export needs a library that Go initializes late. Only then does initialization go on,
// as far as the package that calls [Supply].
var (
	resumeInit, supplied = make(chan struct{}), make(chan wire.Glob)
	awaitGlob            = sync.OnceValue(func() wire.Glob {
		close(resumeInit)
		return <-supplied
	})
)

// Supply must be called from an initializer of each program that can be the agent. In
// the agent it never returns.
func Supply(glob wire.Glob) {
	if isAgent() {
		supplied <- glob
		select {}
	}
}

// An OCI runtime makes argv[0] the program's path, so there the name is that path's last part.
func isAgent() bool { return len(os.Args) == 1 && path.Base(os.Args[0]) == Name }

type agent struct {
	Config
	reaper *reaper
	// idle is the scratch in use before any workload ran.
	idle wire.Usage
	// pids, if set, is the descriptor of a file that counts the workload's processes and threads.
	pids int
	// session is that of the latest request, on which outbound streams are opened.
	session atomic.Pointer[mux.Session]
	// sending counts the connections from which the workload's bytes may yet come.
	sending atomic.Int64
	// lingering counts the pipes that are read for the sake of an ended command's children.
	lingering atomic.Int64
	// withRules counts the commands that have added to the Landlock ruleset.
	withRules atomic.Int64
	machine
	remote *Remote

	mu        sync.Mutex
	processes map[int]*process
}

// run serves the channel until it ends.
func run() error {
	a := &agent{processes: map[int]*process{}}
	if err := json.Unmarshal([]byte(os.Getenv(configVariable)), &a.Config); err != nil {
		return fmt.Errorf("read the agent's configuration: %w", err)
	}
	return a.serve(a.channel)
}

func (a *agent) serve(open func() (io.ReadWriter, error)) error {
	// Anywhere else, signalling "every process" would reach the host's.
	if os.Getpid() != 1 && !a.Mark.On(os.Getpid()) {
		return errors.New("the agent runs only as the first process of a sandbox")
	}
	if err := shield(); err != nil {
		return err
	}
	if a.Setup != nil {
		if err := a.setUp(); err != nil {
			return err
		}
		go shedOnRequest()
	}
	a.reaper = startReaper(a.Mark)
	// Without a pid namespace, nothing else ends the workload when hotcell dies.
	defer a.reaper.retire()
	a.relayOutbound()
	if a.Sudo {
		if err := a.serveSudo(); err != nil {
			return fmt.Errorf("listen for sudo: %w", err)
		}
	}
	channel, err := open()
	if err != nil {
		return err
	}
	a.idle = a.scratchUsage()
	return mux.Serve(channel, a.handle)
}

func (a *agent) channel() (io.ReadWriter, error) {
	if a.Machine {
		return a.awaitChannel()
	}
	// Go exits at once when a write to descriptor 1 finds the other end closed.
	out, err := unix.FcntlInt(1, unix.F_DUPFD_CLOEXEC, 0)
	return struct {
		io.Reader
		io.Writer
	}{os.Stdin, os.NewFile(uintptr(out), "channel")}, err
}

func (a *agent) handle(stream *mux.Stream) {
	defer stream.Close()
	a.session.Store(stream.Session())
	var request wire.Request
	if err := wire.Read(stream, &request, wire.MaxRequest); err != nil {
		return
	}
	// An error below means that the host has gone, so there is nobody to tell.
	switch p := a.process(request.Process); {
	case request.Op == wire.Attach && p != nil:
		p.attach(stream, request.Fd)
	case request.Op == wire.Dial:
		dial(stream, request.Port)
	case request.Op == wire.Export && request.Export != nil:
		_ = export(stream, request.Export, awaitGlob())
	case request.Op == wire.Changes && request.Survey != nil:
		_ = a.survey(stream, request.Survey)
	case request.Op == wire.Pack && request.Areas != nil:
		_ = a.pack(stream, request.Areas)
	case request.Op == wire.Fetch && request.Survey != nil:
		_ = a.fetch(stream, request.Survey)
	default:
		reply, err := a.answer(stream, &request, p)
		if err != nil {
			reply.Error = err.Error()
		}
		if op := request.Op; op == wire.Wait || op == wire.Measure || op == wire.Terminate || op == wire.Abort {
			reply.Meters = a.meters()
		}
		_ = wire.Write(stream, reply)
	}
}

func (a *agent) answer(stream *mux.Stream, request *wire.Request, p *process) (reply wire.Reply, err error) {
	switch op := request.Op; {
	case op == wire.Start && request.Command != nil && p == nil:
		reply, err = a.start(request.Process, request.Command)
	case op == wire.Adopt && p == nil:
		err = a.adopt(request.Process, request.Pid)
	case op == wire.Wait && p != nil:
		select {
		case <-p.exited:
			reply.Exit = p.exit
		case <-stream.Closed():
		}
	case op == wire.Signal && request.Process == 0 && request.Signal == int(unix.SIGSTOP):
		a.reaper.stopAll()
	case op == wire.Signal && request.Process == 0:
		a.reaper.signalAll(unix.Signal(request.Signal))
	case op == wire.Signal && p != nil:
		a.reaper.signalGroup(p, unix.Signal(request.Signal))
	case op == wire.SignalTree && p != nil:
		a.reaper.signalTree(p, unix.Signal(request.Signal))
	case op == wire.Release && p != nil:
		a.release(request.Process, p)
	case op == wire.Resize && p != nil && p.terminal && request.Size != nil:
		if err = resize(p.ends[1].file, request.Size); a.Setup != nil {
			announceResize(p.pid)
		}
	case op == wire.Measure:
		reply.Usage = a.scratchUsage()
		reply.Usage.OpenFiles, reply.Usage.Pids = a.mostOpenFiles(), a.countPids()
	case (op == wire.Freeze || op == wire.Thaw) && a.Machine:
		err = a.askInit(wire.InitRequest{Freeze: new(op == wire.Freeze)})
	case op == wire.Renew:
		err = a.renew(request.Wake)
	case op == wire.Keep:
		a.keep(request.Processes)
	case op == wire.Flush:
		a.flush(stream)
	case op == wire.Terminate:
		left := a.countPids()
		if a.reaper.killAll(); a.remote != nil {
			a.remote.Terminated()
		}
		reply.Usage = a.scratchUsage()
		reply.Usage.Pids = left
	case op == wire.Abort:
		a.reaper.signalAll(unix.SIGKILL)
		reply.Usage = a.scratchUsage()
	default:
		err = fmt.Errorf("the agent cannot do %q for process %d", op, request.Process)
	}
	return reply, err
}

func (a *agent) process(id int) *process {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.processes[id]
}

func (a *agent) release(id int, p *process) {
	a.mu.Lock()
	delete(a.processes, id)
	a.mu.Unlock()
	p.close()
}
