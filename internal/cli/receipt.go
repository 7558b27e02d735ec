package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotcell-sandbox/hotcell/internal/audit"
	"github.com/hotcell-sandbox/hotcell/internal/cluster/clusterkey"
	"github.com/hotcell-sandbox/hotcell/internal/printable"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/signing"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

const keysUsage = "trust only the public keys in `FILE`, from 'hotcell signing-key public' (default this host's own)"

// readBounded reads a file, or standard input for a dash.
func readBounded(path string, most int64) ([]byte, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return nil, err
		}
		defer file.Close()
	}
	text, err := io.ReadAll(io.LimitReader(file, most+1))
	if int64(len(text)) > most {
		return nil, fmt.Errorf("%s is larger than %d MiB: check that it is the right file", path, most>>20)
	}
	return text, err
}

// ownKeys returns the cluster's where a shared database is named, and otherwise this host's.
func ownKeys() (*signing.Keys, error) {
	if strings.TrimSpace(os.Getenv(store.URLVariable)) != "" {
		key, err := clusterkey.Load()
		return signing.Fixed(key.ECDSA(clusterkey.Signing)), err
	}
	home, err := state.Locate()
	return signing.In(home), err
}

// trustedKeys returns those in a file, or without one this host's.
func trustedKeys(command *cobra.Command, path string) (signing.Ring, error) {
	if path == "" {
		// An unset variable in a script must not make it trust the host that it is checking.
		if command.Flags().Changed("keys") {
			return nil, errors.New("--keys is empty: name a file, or leave the flag out to trust this host's own keys")
		}
		own, err := ownKeys()
		if err != nil {
			return nil, err
		}
		return own.Public()
	}
	keys := signing.Ring{}
	text, err := readBounded(path, 1<<20)
	if err == nil {
		err = keys.Add(text)
	}
	if err != nil {
		return nil, fmt.Errorf("--keys: %w: give what `hotcell signing-key public` prints", err)
	}
	return keys, nil
}

// A verdict is what `hotcell receipt verify` found.
type verdict struct {
	Valid bool `json:"valid"`
	receipt.Summary
	Problem string `json:"problem,omitempty"`
}

func receiptCommand(code *int) *cobra.Command {
	var keyFile string
	var asJSON bool
	verify := &cobra.Command{
		Use:   "verify FILE",
		Short: "Check a receipt's signature, with no server or network; exit 1 if it does not hold",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			keys, err := trustedKeys(command, keyFile)
			if err != nil {
				return err
			}
			text, err := readBounded(args[0], receipt.MaxBytes)
			if err != nil {
				return err
			}
			summary, err := receipt.Verify(text, keys)
			if errors.Is(err, signing.ErrUnknownKey) {
				err = fmt.Errorf("%w: if another host made it, pass that host's public keys with --keys", err)
			}
			v := verdict{Valid: err == nil, Summary: summary}
			if err != nil {
				*code, v.Problem = exitFound, err.Error()
			}
			return printReport(command.OutOrStdout(), asJSON, v, describeVerdict)
		},
	}
	verify.Flags().StringVar(&keyFile, "keys", "", keysUsage)
	verify.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return group("receipt", "Check receipts", verify)
}

func describeVerdict(text *strings.Builder, v verdict) {
	if !v.Valid {
		text.WriteString("NOT VALID: " + printable.Text(v.Problem))
		return
	}
	text.WriteString(printable.Text(fmt.Sprintf("valid: run %s, outcome %s, exit code %d, signed by key %s", v.ID, v.Outcome, v.ExitCode, v.Signature.Key)))
}

func signingKeyCommand() *cobra.Command {
	public := &cobra.Command{
		Use:   "public",
		Short: "Print, as PEM, the public halves of the current key and of all before it",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			own, err := ownKeys()
			if err == nil {
				err = own.Prepare()
			}
			if err != nil {
				return err
			}
			keys, err := own.Public()
			if err == nil {
				_, err = command.OutOrStdout().Write(keys.PEM())
			}
			return err
		},
	}
	rotate := &cobra.Command{
		Use:   "rotate",
		Short: "Sign with a new key from now on, destroy the old private key, and print the new one's id",
		Args:  cobra.NoArgs,
		RunE: withStore(func(command *cobra.Command, dir *state.Dir, s *store.Store, _ []string) error {
			id, err := dir.Keys.Rotate()
			if err != nil {
				return err
			}
			// After this, nothing in the log rests on the old key.
			if err = errors.Join(s.Drain(command.Context(), dir.Spool), noteHost(s, audit.Event{Action: "key-rotated", Subject: id})); err == nil {
				_, err = fmt.Fprintln(command.OutOrStdout(), id)
			}
			return err
		}),
	}
	return group("signing-key", "Manage the key that signs this host's receipts and audit log", public, rotate)
}
