package cli

import (
	"errors"
	"os"

	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/supervisor"
	"github.com/hotcell-sandbox/hotcell/internal/tier/wasm/languages"
)

// openSupervisor returns a supervisor for this host, which meanwhile removes what
// dead runs have left. Call done once its sandboxes have been collected.
func openSupervisor() (s *supervisor.Supervisor, done func(), err error) {
	dir, err := state.Open()
	if err != nil {
		return nil, nil, err
	}
	s, leave := supervisorOf(dir)
	swept := make(chan error)
	go func() { swept <- dir.Sweep() }()
	return s, func() { leave(<-swept) }, nil
}

// supervisorOf sweeps nothing. leave reports its own failure along with an earlier one.
func supervisorOf(dir *state.Dir) (s *supervisor.Supervisor, leave func(earlier error)) {
	local := &localBroker{dir: dir}
	s = &supervisor.Supervisor{State: dir, Version: version(), Broker: local.open}
	dir.Testify = s.Testify
	closeSystem := equip(s)
	s.Tiers = append(s.Tiers, wasmTier(dir, languages.In(dir.Home())))
	s.Progress = func(line string) { say(os.Stderr, line) }
	return s, func(earlier error) {
		if err := errors.Join(earlier, s.Close(), local.close(), closeSystem()); err != nil {
			say(os.Stderr, "cannot clean up: "+err.Error())
		}
	}
}
