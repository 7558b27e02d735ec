package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

func withStore(use func(*cobra.Command, *state.Dir, *store.Store, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		dir, err := state.Open()
		if err != nil {
			return err
		}
		s, err := store.Open(command.Context(), dir.Home())
		if err != nil {
			return err
		}
		return errors.Join(use(command, dir, s, args), s.Sync(command.Context()), s.Close())
	}
}

// withLog is withStore, once the events of `hotcell run` are in the log.
func withLog(use func(*cobra.Command, *state.Dir, *store.Store, []string) error) func(*cobra.Command, []string) error {
	return withStore(func(command *cobra.Command, dir *state.Dir, s *store.Store, args []string) error {
		if err := s.Drain(command.Context(), dir.Spool); err != nil {
			return err
		}
		return use(command, dir, s, args)
	})
}

// noteHost records something that the operator has done to the host.
func noteHost(s *store.Store, e audit.Event) error {
	e.Kind = audit.KindHost
	return s.Append([]audit.Entry{audit.NewEntry(&e)}, true)
}
