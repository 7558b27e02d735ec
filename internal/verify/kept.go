//go:build linux

package verify

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/durable"
)

// keptFile, in the state directory, is a [Report] with the latest checks of each promise on each tier.
const keptFile = "verified.json"

// Latest returns what has been kept in a state directory, which may be nothing.
func Latest(home string) (*Report, error) {
	path, kept := filepath.Join(home, keptFile), &Report{Version: reportVersion}
	text, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, err
	case json.Unmarshal(text, kept) != nil || kept.Version != reportVersion:
		return nil, fmt.Errorf("%s is damaged, or is a newer hotcell's: remove it, and run `hotcell verify` again", path)
	}
	return kept, nil
}

// IsWhole is false of a verification that is a part of another, or was made from a forked interpreter.
func (r *Report) IsWhole() bool { return !r.Forked && os.Getenv(isolatedVariable) == "" }

// Keep puts the report's checks in place of the earlier ones of the same promise and tier.
func (r *Report) Keep(home string) error {
	kept, err := Latest(home)
	if err != nil {
		return err
	}
	for _, tier := range r.Tiers {
		if i := slices.IndexFunc(kept.Tiers, func(old Tier) bool { return old.Name == tier.Name }); i >= 0 {
			kept.Tiers[i] = tier
		} else {
			kept.Tiers = append(kept.Tiers, tier)
		}
	}
	kept.Checks = slices.DeleteFunc(kept.Checks, func(old Check) bool {
		return slices.ContainsFunc(r.Checks, func(c Check) bool { return c.Tier == old.Tier && c.Promise == old.Promise })
	})
	for _, c := range r.Checks {
		c.Time = time.Now().UTC()
		kept.Checks = append(kept.Checks, c)
	}
	text, err := json.Marshal(kept)
	if err != nil {
		return err
	}
	return durable.Replace(filepath.Join(home, keptFile), text)
}
