//go:build linux

package build

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/image/store"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
)

// Ended is the reason with which a builder ends a session.
const Ended = "the build's step has ended"

// run executes a command in a sandbox of its own, and keeps what that has changed.
func (j *job) run(ctx context.Context, step *Step, key string, change *store.Change) (*store.Image, error) {
	v, err := j.view(ctx)
	if err != nil {
		return nil, err
	}
	command, owner := supervisor.Command{Argv: step.Args, Dir: cmp.Or(j.image.WorkDir, "/"), Env: map[string]string{}}, j.image.User
	if !j.recipe.Dockerfile {
		command.Argv, command.Dir, owner = j.inShell(v, step.Args[0]), cmp.Or(j.image.WorkDir, "~"), cmp.Or(step.arg(1), owner)
	}
	for _, variable := range step.Env {
		name, value, _ := strings.Cut(variable, "=")
		command.Env[name] = value
	}
	if _, err := v.find(owner); err != nil {
		return nil, err
	}
	session, err := j.open(ctx, owner, key, *change)
	if err != nil {
		return nil, err
	}
	end := func() { session.End(receipt.Canceled, Ended) }
	defer end()
	defer context.AfterFunc(ctx, end)()

	command.Timeout = time.Duration(session.Limits().Timeout)
	if err := j.execute(ctx, session, command); err != nil {
		return nil, err
	}
	change.Layer = func(w io.Writer) error { return session.Layer(ctx, w) }
	return j.Images.Derive(ctx, j.image, key, *change)
}

// inShell returns the command line that E2B would use.
func (j *job) inShell(v *view, script string) []string {
	if v.shell() != bash {
		return []string{sh, "-c", script}
	}
	// Debian's profile sets a PATH of its own, which would undo an ENV.
	if i := slices.IndexFunc(j.image.Env, func(variable string) bool { return strings.HasPrefix(variable, "PATH=") }); i >= 0 {
		quoted := "'" + strings.ReplaceAll(strings.TrimPrefix(j.image.Env[i], "PATH="), "'", `'\''`) + "'"
		script = fmt.Sprintf(`[[ :$PATH: == *:%s:* ]] || PATH=%[1]s:$PATH; %s`, quoted, script)
	}
	return []string{bash, "-l", "-c", script}
}

// open returns a session whose own account is the owner.
func (j *job) open(ctx context.Context, owner, key string, unchanged store.Change) (*supervisor.Session, error) {
	switch owner {
	case "", string(contract.Root):
		return j.Open(ctx, j.image.Name, contract.Root)
	case j.image.User:
		return j.Open(ctx, j.image.Name, "")
	}
	// A sandbox has only root and its image's user, so another takes an image with the same layers.
	unchanged.User = owner
	theirs, err := j.Images.Derive(ctx, j.image, key+" as "+owner, unchanged)
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	return j.Open(ctx, theirs.Name, "")
}

func (j *job) execute(ctx context.Context, session *supervisor.Session, command supervisor.Command) error {
	_, listener, err := session.Start(ctx, command)
	if err != nil {
		return err
	}
	defer listener.Close()
	log := func(line string) { j.Log(j.number, Info, line) }
	outputs := map[int]*lines{1: {log: log}, 2: {log: log}}
	defer outputs[2].flush()
	defer outputs[1].flush()
	for event := range listener.Events() {
		switch end := event.End; {
		case end == nil:
			outputs[event.Fd].add(event.Data)
		case end.Why != "":
			return fmt.Errorf("the command was ended: %s", end.Why)
		case end.ExitCode() != 0:
			return fmt.Errorf("the command failed with %s", end.Status())
		default:
			return nil
		}
	}
	return cmp.Or(listener.Err(), supervisor.ErrGone)
}

// maxLine is where a line of output is divided.
const maxLine = 4096

// lines divides an output. A carriage return ends a line too, as progress bars mean it to.
type lines struct {
	log     func(string)
	pending []byte
}

func (l *lines) add(data []byte) {
	for len(data) > 0 {
		piece := data[:min(len(data), maxLine-len(l.pending))]
		at := bytes.IndexAny(piece, "\r\n")
		if at >= 0 {
			piece, data = piece[:at], data[1:]
		}
		if l.pending, data = append(l.pending, piece...), data[len(piece):]; at >= 0 || len(l.pending) == maxLine {
			l.flush()
		}
	}
}

func (l *lines) flush() {
	if len(l.pending) > 0 {
		l.log(strings.ToValidUTF8(string(l.pending), "\uFFFD"))
		l.pending = l.pending[:0]
	}
}
