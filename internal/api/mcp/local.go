package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/broker/operation"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// Local makes the sandboxes of one conversation in this process.
type Local struct {
	Supervisor *supervisor.Supervisor
	// Contract has no timeout, since a sandbox lasts as long as its conversation.
	Contract   contract.Contract
	Operations operation.Catalog
	Caller     audit.Caller
	// Say tells the user what `hotcell run` would.
	Say func(line string)

	traits tier.Traits
	out    *folder
	// line has all of its sandboxes share their grants, or a reset would renew them.
	line string
	// building holds a token while a sandbox is built, so that a call waits for the rehearsal.
	building chan struct{}

	mu      sync.Mutex
	notices map[string]bool
	// spent is the use of the sandboxes that have ended.
	spent receipt.Usage
	// kept is the size of their patches and artifacts, which no quota counts here.
	kept int64
}

// Source returns one that saves files in the folder out.
func (l *Local) Source(out string) (_ Source, err error) {
	if err := supervisor.CheckTemplate(l.Contract); err != nil {
		return Source{}, err
	} else if l.traits, err = l.Supervisor.Traits(l.Contract); err != nil {
		return Source{}, err
	}
	if err := l.Operations.Check(l.Contract.Operation, l.Contract.Subject); err != nil {
		return Source{}, err
	}
	c := supervisor.WithSessionDefaults(l.Contract, l.traits)
	l.building, l.notices, l.line = make(chan struct{}, 1), map[string]bool{}, rand.Text()
	l.out, err = newFolder(out, c.Limits.Disk)
	source := Source{Contract: c, Modules: l.traits.Modules, Open: l.open}
	if source.Languages, source.Missing = l.traits.Languages(); len(source.Languages) == 0 && len(source.Missing) > 0 {
		l.Say("run_code has no language yet: " + strings.Join(source.Missing, "; "))
	}
	return source, err
}

// Rehearse builds a sandbox and discards it. So the image is pulled and the modules are
// imported by the first call, and the user hears early of a contract that cannot be kept.
func (l *Local) Rehearse(ctx context.Context) {
	s, err := l.build(ctx)
	if err == nil {
		err = s.Discard()
	}
	if err != nil && ctx.Err() == nil {
		l.Say("cannot make a sandbox: " + err.Error())
	}
}

func (l *Local) build(ctx context.Context) (*supervisor.Session, error) {
	select {
	case l.building <- struct{}{}:
		defer func() { <-l.building }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c, err := l.remainder()
	if err != nil {
		return nil, err
	}
	ctx, name := audit.WithCaller(ctx, l.Caller), "mcp-"+strings.ToLower(rand.Text())
	s, err := l.Supervisor.Open(ctx, &c, name, supervisor.Results{Operations: l.Operations})
	if unavailable, _ := errors.AsType[*tier.Unavailable](err); unavailable != nil && c.Tier == "" && l.Supervisor.Fallback != nil {
		c.Tier = l.Supervisor.Fallback.Name()
		var also error
		if s, also = l.Supervisor.Open(ctx, &c, name, supervisor.Results{Operations: l.Operations}); also != nil {
			return nil, errors.Join(err, also)
		}
		l.notice(fmt.Sprintf("using the %s tier: %v (`hotcell doctor` has the fix)", c.Tier, unavailable.Cause))
	} else if err != nil {
		return nil, err
	}
	for _, line := range s.Notices() {
		l.notice(line)
	}
	return s, nil
}

// notice says a line once, however many sandboxes it is true of.
func (l *Local) notice(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.notices[line] {
		l.notices[line] = true
		l.Say(line)
	}
}

// remainder returns the contract less what has been spent, or a reset would renew its budgets.
func (l *Local) remainder() (contract.Contract, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.Contract
	if spend(&c.Limits.CPUTime, int64(l.spent.CPUSeconds*float64(time.Second))) {
		return c, fmt.Errorf("the conversation has used its cpu-time of %s: the user must start another, and --cpu-time raises it", l.Contract.Limits.CPUTime)
	}
	if disk := supervisor.WithSessionDefaults(c, l.traits).Limits.Disk; disk > 0 && l.kept > int64(disk) {
		return c, fmt.Errorf("the conversation's sandboxes have left over %s of patches and plots: the user must start another, and --disk raises that", disk)
	}
	if bytes, requests := spend(&c.Limits.NetBytes, l.spent.NetBytes), spend(&c.Limits.NetRequests, l.spent.NetRequests); bytes || requests {
		c.Network, c.Secret, c.Grant = contract.Network{}, nil, maps.Clone(c.Grant)
		maps.DeleteFunc(c.Grant, func(name string, _ contract.Grant) bool { return !slices.Contains(c.Operation, name) })
	}
	return c, nil
}

// spend takes from a limit, if it is set, and reports whether that leaves nothing.
func spend[T ~int64](limit *T, used int64) (exhausted bool) {
	if *limit > T(used) {
		*limit -= T(used)
		return false
	}
	return *limit > 0
}

func (l *Local) open(ctx context.Context) (Sandbox, error) {
	opened, err := l.build(ctx)
	if err != nil {
		return nil, err
	} else if err := opened.Authorize(ctx, supervisor.Mandate{Caller: l.Caller, Line: l.line, Family: cmp.Or(l.Caller.Run, l.line)}); err != nil {
		l.notice("cannot make a sandbox: " + err.Error())
		return nil, errors.Join(err, opened.Discard())
	}
	s, why := newSession(opened), ""
	s.save = func(_ context.Context, name string, content io.Reader) (string, error) {
		return l.out.save(name, content)
	}
	s.why = func(context.Context) string { return why }
	life := time.AfterFunc(supervisor.MaxLife, func() { s.End(receipt.Timeout, "the sandbox reached its timeout") })
	// It has restored nothing, so it cannot fail.
	_ = s.Begin(l.Caller, nil, func(r *receipt.Receipt, reason string) {
		life.Stop()
		why = reason
		l.conclude(r, reason)
	})
	return s, nil
}

func (l *Local) conclude(r *receipt.Receipt, reason string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.spent.CPUSeconds += r.Usage.CPUSeconds
	l.spent.NetBytes += r.Usage.NetBytes
	l.spent.NetRequests += r.Usage.NetRequests
	if r.Patch != nil {
		l.kept += r.Patch.Size
	}
	for _, file := range r.Artifacts {
		l.kept += file.Size
	}
	for _, line := range r.Messages {
		if !l.notices[line] && (line != reason || r.Outcome != receipt.Canceled) {
			l.Say(line)
		}
	}
}
