//go:build linux

package agent

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/linux/proctree"
	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
)

// A process is a command that the host, or sudo, started.
type process struct {
	stdio
	pid int
	// own is set if it is hotcell's own binary.
	own bool
	// tree, if set, marks it and all that it starts.
	tree proctree.Mark
	// lingering is the agent's count, if its children may go on writing.
	lingering *atomic.Int64
	// exit is set before exited is closed.
	exit   wire.Exit
	exited chan struct{}
}

// start runs a command of the host's, on pipes or a terminal.
func (a *agent) start(id int, command *wire.Command) (reply wire.Reply, err error) {
	p := &process{own: command.Self, exited: make(chan struct{})}
	if command.Tree {
		p.tree = proctree.NewCommandMark()
	}
	if command.Linger {
		p.lingering = &a.lingering
	}
	uid, gid, _ := a.account(command.Root)
	theirs, err := p.open(command)
	defer closeAll(theirs)
	// Without this, the process could not open /dev/stdout.
	for i := 0; i < len(theirs) && err == nil && !a.OneID; i++ {
		err = unix.Fchown(theirs[i], uid, gid)
	}
	if err == nil {
		reply.Status, err = a.launch(p, command, theirs)
	}
	if err != nil {
		p.close()
		return reply, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.processes[id] = p
	return wire.Reply{Pid: p.pid}, nil
}

// launch runs a command with fds as its stdio. If the command itself is at fault, it
// also returns the status that a shell would give.
func (a *agent) launch(p *process, command *wire.Command, fds []int) (status int, err error) {
	argv, env := wire.Texts(command.Argv), wire.Texts(command.Env)
	if len(argv) == 0 {
		return 0, errors.New("no command")
	}
	if len(command.Dir) >= unix.PathMax {
		return wire.NoFolder, unix.ENAMETOOLONG
	}
	program, found := "/proc/self/exe", true
	if !command.Self {
		program, found = lookPath(argv[0], env, command.Dir)
	}
	if !found {
		return wire.NotFound, errors.New("command not found")
	}
	return explain(a.execute(p, command, fds, func(s *spawn.Script) { s.Exec(program, argv, env) }), command)
}

// explain tells the program's own failure to start from the sandbox's.
func explain(err error, command *wire.Command) (status int, _ error) {
	failure, ok := errors.AsType[*spawn.Error](err)
	switch {
	case ok && failure.What == entering(command):
		return wire.NoFolder, err
	case !ok || !failure.Exec:
		return 0, err
	case failure.Errno == unix.ENOENT:
		return wire.NotFound, errors.New("its interpreter is missing: check the #! line, and that it does not end in CR")
	case failure.Errno == unix.ENOEXEC:
		return wire.CannotExecute, errors.New("not a program for this machine: a script needs a #! line")
	default:
		return wire.CannotExecute, failure.Errno
	}
}

// lookPath finds a program as a shell does: the first executable file on PATH,
// or else the first file, whose execution then gives the error.
func lookPath(name string, env []string, dir string) (program string, found bool) {
	folders, search := slices.Values([]string{""}), !strings.Contains(name, "/")
	if search {
		i := slices.IndexFunc(env, func(variable string) bool { return strings.HasPrefix(variable, "PATH=") })
		if i < 0 || env[i] == "PATH=" || len(name) > unix.NAME_MAX {
			return "", false
		}
		folders = strings.SplitSeq(strings.TrimPrefix(env[i], "PATH="), ":")
	}
	for folder := range folders {
		candidate := name
		if search {
			candidate = path.Join(folder, name)
		}
		absolute := candidate
		if !path.IsAbs(candidate) {
			absolute = dir + "/" + candidate
		}
		info, err := os.Stat(absolute)
		switch {
		case err != nil || info.IsDir() && search:
		case info.Mode()&0o111 != 0:
			return candidate, true
		case !found:
			program, found = candidate, true
		}
	}
	return program, found
}
