//go:build linux

package owners

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/linux/spawn"
)

// A Job is work on files that needs the rights of all their owners, and sees their
// ids as a sandbox does. Under a [Subordinate] scheme only a process in a user
// namespace has those, so there the job runs in a second copy of this program.
type Job[Request, Result any] struct {
	name string
	work func(Request, io.Reader, io.Writer) (Result, error)
}

// contentFD is where the copy writes what a job sends. Its stdout is for the outcome.
const contentFD = 3

type outcome[Result any] struct {
	Result Result
	Error  string
}

// NewJob must be called to initialize a package's variable. In the copy that was
// started for the job, it does the work and never returns. So work must need no
// other variable of that package that it does not refer to.
func NewJob[Request, Result any](name string, work func(request Request, in io.Reader) (Result, error)) *Job[Request, Result] {
	return newJob(name, func(request Request, in io.Reader, _ io.Writer) (Result, error) { return work(request, in) })
}

// NewSender is [NewJob] for work that writes content, which [Job.Send] passes on.
func NewSender[Request, Result any](name string, work func(request Request, out io.Writer) (Result, error)) *Job[Request, Result] {
	return newJob(name, func(request Request, _ io.Reader, out io.Writer) (Result, error) { return work(request, out) })
}

func newJob[Request, Result any](name string, work func(Request, io.Reader, io.Writer) (Result, error)) *Job[Request, Result] {
	j := &Job[Request, Result]{"hotcell-" + name, work}
	if len(os.Args) == 2 && os.Args[0] == j.name {
		var request Request
		var o outcome[Result]
		err := json.Unmarshal([]byte(os.Args[1]), &request)
		content := os.NewFile(contentFD, "content")
		if err == nil {
			unix.CloseOnExec(contentFD)
			o.Result, err = work(request, os.Stdin, content)
		}
		_ = content.Close() // the outcome is read only after that
		if err != nil {
			o.Error = err.Error()
		}
		_ = json.NewEncoder(os.Stdout).Encode(o) // its reader reports a failure
		unix.Exit(0)                             // at once, where os.Exit would wait for the race detector
	}
	return j
}

// Run does the job under a scheme. The request and the result must survive JSON,
// and an error may keep only its text. In may be nil. If a read of it fails, so
// does the job.
func (j *Job[Request, Result]) Run(s Scheme, request Request, in io.Reader) (result Result, err error) {
	if s.Kind != Subordinate {
		return j.work(request, in, io.Discard)
	}
	return j.RunAsOwner(s, request, in)
}

// RunAsOwner is [Job.Run] with those rights under a [Flat] scheme too, where a mode such as 0000
// would shut the caller out. That takes a user namespace.
func (j *Job[Request, Result]) RunAsOwner(s Scheme, request Request, in io.Reader) (result Result, err error) {
	if s.Kind == Literal {
		return j.work(request, in, io.Discard)
	}
	return j.inCopy(s, request, in, io.Discard)
}

// Send is [Job.Run] for a job of [NewSender]. If a write to out fails, so does the job.
func (j *Job[Request, Result]) Send(s Scheme, request Request, out io.Writer) (Result, error) {
	if s.Kind != Subordinate {
		return j.work(request, nil, out)
	}
	return j.inCopy(s, request, nil, out)
}

// inCopy feeds all of in before it takes any of out, since no job has both.
func (j *Job[Request, Result]) inCopy(s Scheme, request Request, in io.Reader, out io.Writer) (result Result, err error) {
	encoded, err := json.Marshal(request)
	if err != nil {
		return result, err
	}
	stdin, feed, err := os.Pipe()
	if err != nil {
		return result, err
	}
	replies, stdout, err := os.Pipe()
	if err != nil {
		return result, errors.Join(err, stdin.Close(), feed.Close())
	}
	defer replies.Close()
	content, sent, err := os.Pipe()
	if err != nil {
		return result, errors.Join(err, stdin.Close(), feed.Close(), stdout.Close())
	}

	// The copy dies with the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	child, err := s.start([]string{j.name, string(encoded)}, stdin, stdout, sent)
	if err != nil {
		return result, errors.Join(err, feed.Close(), content.Close())
	}
	var unread error
	if in != nil {
		// A job may stop reading early, and then says why itself.
		if _, unread = io.Copy(feed, struct{ io.Reader }{in}); errors.Is(unread, unix.EPIPE) {
			unread = nil
		}
	}
	_ = feed.Close()
	var o outcome[Result]
	_, unsent := io.Copy(out, content)
	_ = content.Close() // which fails the job's next write
	if err = json.NewDecoder(replies).Decode(&o); err != nil {
		err = errors.New(j.name + " ended without an answer")
	} else if o.Error != "" {
		err = errors.New(o.Error)
	}
	_, unreaped := child.Reap()
	return o.Result, cmp.Or(unread, unsent, err, unreaped)
}

var launching sync.Mutex

// Turn is held from the clone of a child whose maps the helpers will write, until its exec.
// A child that changes its id while it shares this process's memory makes the process
// non-dumpable, and a helper that has capabilities but is not root could then not open
// the next child's maps.
func Turn() (end func()) {
	launching.Lock()
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0) // if it fails, a helper says why
	return launching.Unlock
}

// start executes this program in a user namespace with the scheme's maps. It keeps
// the caller's id, and gains rights over the files of the rest.
func (s Scheme) start(argv []string, stdin, stdout, sent *os.File) (*spawn.Process, error) {
	defer stdin.Close()
	defer stdout.Close()
	defer sent.Close()
	defer Turn()()
	script := &spawn.Script{Flags: unix.CLONE_NEWUSER}
	script.Prctl("ask to die with hotcell", unix.PR_SET_PDEATHSIG, int(unix.SIGKILL))
	// A Ctrl-C is hotcell's to handle, and a cleanup must outlast it.
	script.Call("start a session", unix.SYS_SETSID)
	script.Pause()
	script.Inherit(stdin.Fd(), stdout.Fd(), 2, sent.Fd())
	script.PassCaps(1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID)
	script.Exec("/proc/self/exe", argv, nil)
	child, err := script.Start()
	if err != nil {
		return nil, err
	}
	writeMaps := s.WriteWithHelpers
	if s.Kind == Flat {
		writeMaps = func(pid int) error { return WriteOwnID(pid, os.Geteuid(), os.Getegid()) }
	}
	if err = writeMaps(child.Pid); err == nil {
		child.Resume()
	} else {
		_ = unix.PidfdSendSignal(child.PidFD, unix.SIGKILL, nil, 0) // it may be dead already
	}
	if err = cmp.Or(child.Await(), err); err != nil {
		_, _ = child.Reap()
		return nil, err
	}
	return child, nil
}
