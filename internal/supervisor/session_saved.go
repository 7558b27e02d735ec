package supervisor

import (
	"maps"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/guest"
	"github.com/hotcell-sandbox/hotcell/internal/guest/wire"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter"
	"github.com/hotcell-sandbox/hotcell/internal/interpreter/kernels"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// A savedSession is the host's side of the processes in a snapshot. It is stored, so fields are only added.
type savedSession struct {
	LastID    int                 `json:"last_id"`
	Processes []savedProcess      `json:"processes,omitempty"`
	Contexts  []interpreter.Saved `json:"contexts,omitempty"`
	// Env is what a kernel would have been started with.
	Env map[string]string `json:"env"`
	// Authority is the key of the gateway's, which is of use only to whoever is that gateway.
	Authority []byte `json:"authority,omitempty"`

	resumed bool
}

type savedProcess struct {
	ID       int               `json:"id"`
	Pid      int               `json:"pid"`
	Argv     []string          `json:"argv"`
	Env      map[string]string `json:"env,omitempty"`
	Dir      string            `json:"dir,omitempty"`
	User     contract.User     `json:"user,omitempty"`
	Terminal *wire.Size        `json:"terminal,omitempty"`
	Stdin    bool              `json:"stdin,omitempty"`
	Tag      string            `json:"tag,omitempty"`
	// Left is what remains of its timeout, if it has one.
	Left time.Duration `json:"left,omitempty"`
}

func (s *Session) saveProcesses() *savedSession {
	saved := &savedSession{LastID: s.b.agent.LastID(), Contexts: s.Interpreter().Save(), Env: s.kernelEnv(), Authority: s.b.gateway.AuthorityKey()}
	for _, p := range s.Processes() {
		c, left := &p.Command, time.Duration(0)
		if c.Timeout > 0 {
			left = max(c.Timeout-time.Since(p.began), 1)
		}
		if !p.Ended() {
			saved.Processes = append(saved.Processes, savedProcess{p.inside.ID, p.Pid, c.Argv, c.Env, c.Dir, c.User, c.Terminal, c.Stdin, c.Tag, left})
		}
	}
	return saved
}

func (s *Session) kernelEnv() map[string]string {
	env := s.b.environment(s.account(s.b.contract.User))
	maps.Copy(env, s.env)
	return env
}

// takeOver renews a sandbox that has been restored with its memory, and follows its processes.
func (s *Session) takeOver(caller audit.Caller) error {
	saved := s.b.saved
	s.b.saved = nil
	if err := s.b.agent.Renew(saved.LastID, s.b.wall.(tier.Saving).Wake()); err != nil {
		return err
	}
	s.keepWatch()
	var known []int
	for _, p := range saved.Processes {
		known = append(known, p.ID)
		s.adopt(caller, &p)
	}
	changed := s.kernelEnv()
	maps.DeleteFunc(changed, func(name, value string) bool { return saved.Env[name] == value })
	for i, c := range saved.Contexts {
		// One that has run no cell has only its imports to lose.
		if name := firstReadAtStart(changed); name != "" && c.Count == 0 && c.Process != 0 {
			s.noteCold(name)
			saved.Contexts[i].Process = 0
		}
	}
	s.Interpreter().Restore(saved.Contexts, func(id int) *interpreter.Process {
		inside := s.attach(id)
		if known = append(known, id); inside == nil {
			return nil
		}
		return s.kernelOf(inside)
	}, kernels.Request{Env: changed, Reseed: !saved.resumed})
	return s.b.agent.Keep(known)
}

func (s *Session) adopt(caller audit.Caller, saved *savedProcess) {
	inside := s.attach(saved.ID)
	if inside == nil {
		return
	}
	inside.Pid = saved.Pid
	p := newProcess(s, inside, Command{saved.Argv, saved.Env, saved.Dir, saved.User, saved.Terminal, saved.Stdin, saved.Left, saved.Tag})
	p.trail, p.number, p.began = s.b.trail, s.commands.Add(1), time.Now()
	p.trail.Key = caller.Key
	noted := audit.NewCommand(p.number, saved.Argv, saved.Env)
	noted.Terminal = saved.Terminal != nil
	p.trail.Record(audit.Event{Kind: audit.KindCommand, Action: "restored", User: s.account(saved.User).Name, Command: noted})
	s.mu.Lock()
	s.processes = append(s.processes, p)
	s.mu.Unlock()
	go p.run(s.memoryKills())
}

// attach is [Session.launch] for a process that is there already. It returns nil if it fails.
func (s *Session) attach(id int) *guest.Process {
	if s.take(&s.running, MaxRunning, "commands and file operations") != nil {
		return nil
	}
	inside, err := s.b.agent.Attach(id)
	if err != nil {
		s.give(&s.running)
		return nil
	}
	return inside
}
