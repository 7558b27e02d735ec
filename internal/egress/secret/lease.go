package secret

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	issueTimeout, revokeTimeout = 20 * time.Second, 10 * time.Second
	maxHandle, maxAnswer        = 4 << 10, 300
	maxTTL                      = 100 * 365 * 24 * time.Hour
)

// ErrUncertain means that a lease may have been made, though none came of it.
var ErrUncertain = errors.New("a credential may have been made that hotcell cannot revoke")

// A Lease is a value with a life of its own at its provider.
type Lease struct {
	Value Value
	// Handle is what revokes it, and TTL is zero if the provider gave none.
	Handle string
	TTL    time.Duration
}

// Issue runs a command that prints a lease, with env added to its environment. No error holds
// any of its output. After one, a Handle may still be set.
func Issue(ctx context.Context, words, env []string) (Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, issueTimeout)
	defer cancel()
	stdout, started, err := run(ctx, words, "", env)
	lease, malformed := parseLease(stdout)
	switch {
	case err == nil:
		return lease, malformed
	case !started:
		return Lease{}, fmt.Errorf("the issue command cannot start: %w", errors.Unwrap(err))
	case lease.Handle != "":
		return lease, fmt.Errorf("the issue command printed a lease, and then failed: %w", err)
	case ctx.Err() != nil:
		return Lease{}, fmt.Errorf("the issue command did not finish within %s, so %w", issueTimeout, ErrUncertain)
	case wasKilled(err):
		return Lease{}, fmt.Errorf("the issue command was killed, so %w", ErrUncertain)
	default:
		return Lease{}, fmt.Errorf("the issue command failed with %w, and its messages are hidden since they may hold the value: run it yourself", err)
	}
}

func wasKilled(err error) bool {
	exit, ok := errors.AsType[interface {
		error
		ExitCode() int
	}](err)
	return ok && exit.ExitCode() < 0
}

func parseLease(text string) (Lease, error) {
	var printed struct {
		Value, ID string
		TTL       float64
	}
	err := json.Unmarshal([]byte(strings.TrimPrefix(text, "\uFEFF")), &printed)
	if printed.ID == "" || len(printed.ID) > maxHandle || strings.Contains(printed.ID, "\x00") {
		return Lease{}, fmt.Errorf(`the issue command printed no lease, so %w: make it print {"value": "…", "id": "…", "ttl": SECONDS}`, ErrUncertain)
	}
	lease := Lease{Handle: printed.ID}
	if err != nil || printed.TTL != 0 && printed.TTL < 1 || printed.TTL > maxTTL.Seconds() {
		return lease, errors.New("the issue command printed a lease whose value is no string, or whose ttl is no number of seconds from 1")
	}
	value, err := clean(printed.Value)
	if err != nil {
		return lease, fmt.Errorf("the issue command %w", err)
	}
	lease.Value, lease.TTL = Value{func() string { return value }}, time.Duration(printed.TTL*float64(time.Second))
	return lease, nil
}

// Revoke runs a command that ends a lease, and returns the provider's answer: how the command
// ended, and the start of its stdout. dir is where the lease was issued. The present folder may be anyone's.
func Revoke(ctx context.Context, words []string, dir, handle string) (answer string, revoked bool) {
	if _, err := os.Stat(dir); err != nil {
		dir = string(filepath.Separator)
	}
	ctx, cancel := context.WithTimeout(ctx, revokeTimeout)
	defer cancel()
	stdout, started, err := run(ctx, words, dir, []string{"HOTCELL_LEASE_ID=" + handle})
	switch {
	case !started:
		return fmt.Sprint("the revoke command cannot start: ", errors.Unwrap(err)), false
	case len(stdout) > maxBytes:
		return "the revoke command printed too much, and was ended", false
	case err != nil && ctx.Err() != nil:
		return fmt.Sprint("the revoke command did not finish within ", revokeTimeout), false
	}
	var m Masker
	m.Add(handle)
	said := strings.Join(strings.Fields(strings.ToValidUTF8(m.Text(stdout), "?")), " ")
	if err != nil {
		return strings.TrimSuffix(fmt.Sprintf("%v: %.*s", err, maxAnswer, said), ": "), false
	}
	return fmt.Sprintf("%.*s", maxAnswer, cmp.Or(said, "the revoke command succeeded")), true
}
