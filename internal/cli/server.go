package cli

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/cluster/clusterkey"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// openStore opens the shared database at a URL, whose key then signs for the directory, or with none the directory's own.
func openStore(ctx context.Context, dir *state.Dir, url string) (*store.Store, error) {
	if url = strings.TrimSpace(url); url == "" {
		return store.Open(ctx, dir.Home())
	}
	key, err := clusterkey.Load()
	if err != nil {
		return nil, err
	}
	s, err := store.OpenShared(ctx, url, key)
	if err == nil {
		dir.Keys = s.SigningKeys()
	}
	return s, err
}

func withStore(use func(*cobra.Command, *state.Dir, *store.Store, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		dir, err := state.Open()
		if err != nil {
			return err
		}
		s, err := openStore(command.Context(), dir, os.Getenv(store.URLVariable))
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
