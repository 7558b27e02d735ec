//go:build linux

package verify

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/internal/tier"
)

// A snapshotTrial is one server and one snapshot, from which several checks have their findings.
type snapshotTrial struct {
	*trial
	server *daemon
	owner  *hotcell.Client
	source *hotcell.Sandbox
	// name is that of the snapshot, which was taken at taken.
	name  string
	taken time.Time
}

const ownerName, note = "owner", "$HOME/note"

func snapshotChecks() []check {
	return together(func(t *trial) (*snapshotTrial, error) {
		s := &snapshotTrial{trial: t}
		return s, s.begin()
	}, []part[*snapshotTrial]{
		{Tenancy, "a snapshot that has been altered is refused", (*snapshotTrial).altered},
		{Tenancy, "copies of a snapshot share no randomness, no later write and no stale clock", (*snapshotTrial).copies},
		{Lifecycle, "a paused sandbox outlives a crash of its server", (*snapshotTrial).crash},
		{Tenancy, "a snapshot is restored for its own tenant, and for no other", (*snapshotTrial).stranger},
	})
}

func (s *snapshotTrial) restart() (err error) {
	if s.server, err = s.startDaemon(); err == nil {
		s.owner, err = s.server.as(ownerName)
	}
	return err
}

func (s *snapshotTrial) begin() (err error) {
	if err := s.restart(); err != nil {
		return err
	} else if s.source, err = s.owner.Create(s.ctx, hotcell.Options{}); err != nil {
		return fmt.Errorf("the sandbox did not start: %w", err)
	} else if _, err := s.probeIn(s.source, must("write", note, s.secret), must("draw")); err != nil {
		return err
	}
	s.name, _, err = s.source.Snapshot(s.ctx, hotcell.SnapshotOptions{})
	s.taken = time.Now()
	return err
}

func (s *snapshotTrial) folder(tenant string) string {
	return filepath.Join(s.stateDir(), "artifacts/v1/tenants", tenant, "snapshots", strings.TrimSuffix(s.name, ":default"))
}

// refuses fails if a tenant gets a sandbox from the snapshot, or is refused for another reason than the given one.
func (s *snapshotTrial) refuses(client *hotcell.Client, reason string) error {
	made, err := client.Create(s.ctx, hotcell.Options{Template: s.name})
	if err == nil {
		return errors.Join(errors.New("it was restored"), made.Kill(s.ctx))
	}
	return unless(strings.Contains(err.Error(), reason), "it was refused, but because: %v", err)
}

// altered changes one letter of a file in it. The twin is that the copies are made afterwards.
func (s *snapshotTrial) altered() error {
	path := filepath.Join(s.folder(ownerName), "parts", tier.FilesPart)
	whole, err := os.ReadFile(path)
	if err = errors.Join(err, os.Chmod(path, 0o644)); err != nil {
		return err
	}
	s.made(os.WriteFile(path, []byte(strings.Replace(string(whole), s.secret, strings.ToLower(s.secret), 1)), 0o644))
	return errors.Join(s.refuses(s.owner, "checksum"), os.WriteFile(path, whole, 0o644))
}

func (s *snapshotTrial) copies() error {
	// Long enough for a clock that had stood still to show.
	time.Sleep(time.Until(s.taken.Add(2 * time.Second)))
	drawn := map[string]bool{}
	for range 2 {
		twin, err := s.owner.Create(s.ctx, hotcell.Options{Template: s.name})
		if err != nil {
			return err
		}
		before := time.Now()
		found, err := s.probeIn(twin, must("draw"), must("now"), must("read", note), mustNot("read", note+"2"), must("write", note+"2", "mine"))
		after := time.Now()
		if err = cmp.Or(err, twin.Kill(s.ctx)); err != nil {
			return err
		}
		micros, _ := strconv.ParseInt(found[1], 10, 64) // what is no number is far off
		now := time.UnixMicro(micros)
		if err := cmp.Or(unless(!drawn[found[0]], "both drew %s", found[0]), unless(found[2] == s.secret, "a copy lacks the file"),
			unless(now.After(before.Add(-time.Second)) && now.Before(after.Add(time.Second)), "a copy's clock is off by %v", now.Sub(before))); err != nil {
			return err
		}
		drawn[found[0]] = true
	}
	return nil
}

// crash also puts the snapshot among another tenant's, for the next server to find.
func (s *snapshotTrial) crash() error {
	if err := s.source.Pause(s.ctx); err != nil {
		return err
	}
	s.server.end(syscall.SIGKILL)
	s.made(os.CopyFS(s.folder("thief"), os.DirFS(s.folder(ownerName))))
	if err := s.restart(); err != nil {
		return err
	}
	resumed, err := s.owner.Connect(s.ctx, s.source.ID, 0)
	if err != nil {
		return err
	}
	found, err := s.probeIn(resumed, must("read", note))
	if err = cmp.Or(err, resumed.Kill(s.ctx)); err != nil {
		return err
	}
	return unless(found[0] == s.secret, "it came back without its file")
}

// stranger has the copies for its twin.
func (s *snapshotTrial) stranger() error {
	if s.server == nil {
		return skip("the server did not start again")
	}
	for tenant, reason := range map[string]string{"stranger": "no template", "thief": "another tenant"} {
		client, err := s.server.as(tenant)
		if err == nil {
			err = s.refuses(client, reason)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
