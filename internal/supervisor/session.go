package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/go-units"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/egress"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/snapshot"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// What a session answers when it cannot do as it is asked.
var (
	ErrGone   = errors.New("the sandbox has ended")
	ErrPaused = errors.New("the sandbox is paused")
	ErrBusy   = errors.New("too many at once")
)

// MaxLife is how long a session may last, unless its contract says less.
const MaxLife = tier.MaxLife

// A guest knows signals by Linux's numbers, which for these two are not those of every host.
const sigCont, sigStop = 18, 19

// mostSteps bounds the pauses that a receipt lists.
const mostSteps = 200

// A Session is a sandbox that runs many commands, for one tenant. Its methods are
// safe for concurrent use. Whoever opens it keeps its deadline, and must end it.
type Session struct {
	b      *Sandbox
	name   string
	limits contract.Limits
	// env and ended are set by Begin.
	env   map[string]string
	ended func(*receipt.Receipt, string)
	began time.Time

	// gate is read-locked to start a process, and locked to change the state. A start
	// in a frozen cgroup would never return.
	gate sync.RWMutex
	// stopped goes with the gate, and is set during a pause that was saved. retired is set if the
	// session is to end as that found it.
	stopped *stop
	retired atomic.Bool
	// done is closed once the sandbox has been collected.
	done chan struct{}

	mu sync.Mutex
	// state is nil while commands can run, and else ErrPaused or ErrGone.
	state error
	live  context.Context
	cut   context.CancelFunc
	// resumed is closed at the end of a pause.
	resumed   chan struct{}
	processes []*Process
	// commands counts those that have been recorded.
	commands atomic.Int64
	// running counts commands and file helpers, and connections those to ports.
	running, connections, feeders, patches int

	// forking is held to take the forked kernel.
	forking sync.Mutex
	// listing holds a token for each listing of a folder, which is kept in memory.
	listing chan struct{}

	watch
	journal
	code
	shelf
}

// WithSessionDefaults is [contract.Contract.WithDefaults], with room for the work that
// people do in a sandbox that lasts.
func WithSessionDefaults(c contract.Contract, on tier.Traits) contract.Contract {
	if !on.InProcess {
		c.Limits.Disk = cmp.Or(c.Limits.Disk, 10*units.GiB)
	}
	if on.Modules {
		c.Preload = nil // there is no Python of the host's to have them
	}
	c.Limits.CPUs = cmp.Or(c.Limits.CPUs, 2)
	c.Limits.Pids = cmp.Or(c.Limits.Pids, 4096)
	c.Retention = cmp.Or(c.Retention, contract.DefaultRetention) // any may keep a plot
	if c.Limits.Timeout <= 0 || c.Limits.Timeout > contract.Duration(MaxLife) {
		c.Limits.Timeout = contract.Duration(MaxLife)
	}
	c.Command, c.TTY = nil, false
	return c.WithDefaults()
}

// CheckTemplate is [contract.Contract.Validate] for a contract that needs no command.
func CheckTemplate(c contract.Contract) error {
	c.Command = []string{"true"}
	return c.Validate()
}

// Open provisions a session under a name, which may then wait for [Session.Begin].
func (s *Supervisor) Open(ctx context.Context, asked *contract.Contract, name string, results Results) (*Session, error) {
	if err := CheckTemplate(*asked); err != nil {
		return nil, err
	}
	walls, err := s.tier(asked.Tier)
	if err != nil {
		return nil, err
	}
	b, err := s.provisionPreloaded(ctx, walls, &order{asked: asked, results: results, session: name, preload: len(asked.Preload) > 0 && !walls.Traits().SavesMemory})
	if err != nil {
		return nil, err
	}
	session := &Session{b: b, name: name, limits: b.contract.Limits, done: make(chan struct{}), listing: make(chan struct{}, 2)}
	session.live, session.cut = context.WithCancel(context.Background())
	return session, nil
}

// ID returns the id of the session's receipt.
func (s *Session) ID() string { return s.b.ID() }

// Name returns the one that it was opened under.
func (s *Session) Name() string { return s.name }

// Trail returns its part of the audit log, once it has begun.
func (s *Session) Trail() audit.Trail { return s.b.trail }

// Traits returns those of its tier.
func (s *Session) Traits() tier.Traits { return s.b.traits }

// Limits returns the limits in force. The timeout is the longest that it may last.
func (s *Session) Limits() contract.Limits { return s.limits }

// Notices returns what is weaker than usual. It is for a session that has not begun.
func (s *Session) Notices() []string {
	notices := s.b.receipt.Messages
	if freezer := s.b.wall.Facts().Freezer; freezer.Missing != nil {
		notices = append(notices[:len(notices):len(notices)], fmt.Sprintf("best effort: pausing by %s (%v)", freezer.Name, freezer.Missing))
	}
	return notices
}

// Usable reports whether the agent of a session that has not begun is still there.
func (s *Session) Usable() bool {
	select {
	case <-s.b.agent.Done():
		return false
	default:
		return true
	}
}

// Discard destroys a session that has not begun.
func (s *Session) Discard() error { return s.b.Discard() }

// Begin puts the session to use for a caller, with variables for every command. When
// it has ended, for whatever reason, ended is called once. It fails only for one that
// has been restored with its memory, which is then ending.
func (s *Session) Begin(caller audit.Caller, env map[string]string, ended func(r *receipt.Receipt, reason string)) error {
	s.env, s.ended, s.began = env, ended, time.Now()
	s.b.enlist(caller)
	s.b.enter(receipt.Running)
	s.note(Info, "the sandbox started")
	for _, notice := range s.b.receipt.Messages {
		s.note(Warn, "%s", notice)
	}
	if s.b.saved != nil {
		if err := s.takeOver(caller); err != nil {
			err = fmt.Errorf("%w: it could not be renewed: %w", snapshot.ErrStale, err)
			go s.End(receipt.Failed, err.Error())
			return err
		}
	} else if s.b.plan.Restore != nil {
		s.keepWatch()
	}
	go func() {
		<-s.b.agent.Done()
		s.End(receipt.Failed, s.b.agent.Err().Error())
	}()
	return nil
}

// Grant replaces what the session may reach beyond its contract's rules.
func (s *Session) Grant(grant egress.Grant) error {
	if s.b.plan.Connections {
		audiences, err := grant.Audiences()
		if err == nil {
			err = s.b.holder.IssueStored(context.Background(), audiences)
		}
		if err != nil {
			return err
		}
		return s.b.gateway.Grant(grant)
	} else if grant.Internet || len(grant.Allow) > 0 {
		return fmt.Errorf("the %s tier has no network of its own, so it cannot enforce network rules: drop them, or use the container tier", s.b.contract.Tier)
	}
	return nil
}

// State returns nil while commands can run, and else [ErrPaused] or [ErrGone].
func (s *Session) State() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// Live returns a context that ends when the session is next paused, or has ended.
func (s *Session) Live() context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.live
}

// End destroys the sandbox and keeps its receipt. The first call's outcome and reason
// stand, and every call returns once that is done.
func (s *Session) End(outcome receipt.Outcome, reason string) {
	s.mu.Lock()
	first := !errors.Is(s.state, ErrGone)
	s.state = ErrGone
	s.cut()
	s.mu.Unlock()
	if !first {
		<-s.done
		return
	}
	defer close(s.done)
	r := s.collect(outcome, reason)
	s.ended(r, s.b.reason)
}

func (s *Session) collect(outcome receipt.Outcome, reason string) *receipt.Receipt {
	if s.b.leave(); errors.Is(s.b.lost, errHeld) {
		outcome, reason = receipt.Failed, errHeld.Error()
	}
	s.b.reason = reason
	s.gate.Lock()
	defer s.gate.Unlock()
	s.metering.Lock()
	defer s.metering.Unlock()
	b, elapsed := s.b, time.Since(s.began)
	switch outcome {
	case receipt.Failed:
		if b.lost = b.agent.Err(); reason != b.lost.Error() {
			b.lost = errors.New(reason)
		}
	case receipt.Timeout:
		// The deadline has moved about, so this is the limit that held.
		b.contract.Limits.Timeout = contract.Duration(max(elapsed.Round(time.Second), time.Second))
		limit := b.receipt.Limits[contract.LimitTimeout]
		limit.Value = b.contract.Limits.Text(contract.LimitTimeout)
		b.receipt.Limits[contract.LimitTimeout] = limit
		fallthrough
	case receipt.CPUTime:
		b.end(outcome, receipt.ExitTimeout)
	case receipt.Disk, receipt.Memory:
		b.end(outcome, receipt.ExitKilled)
	default:
		b.end(outcome, receipt.ExitKilled)
		b.say("%s", reason)
	}
	s.mu.Lock()
	unheard := s.running == s.kernels && len(s.cells) == 0
	s.mu.Unlock()
	switch {
	case s.stopped != nil && (s.stopped.isWhole || s.retired.Load()):
		s.cutShort()
	// Without cgroups, only what the agent has reaped is counted.
	case unheard && b.lost == nil && !b.hasResults() && !s.needsWatch() && !s.watched(contract.LimitCPUTime):
		b.abort()
	default:
		b.terminate(nil)
	}
	for _, p := range s.Processes() {
		p.recordExit(nil)
	}
	s.endCode()
	b.receipt.Usage.ElapsedSeconds = elapsed.Seconds()
	return b.Collect(context.Background())
}
