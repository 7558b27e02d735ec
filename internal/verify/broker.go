//go:build linux

package verify

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hotcell-sandbox/hotcell"
	"github.com/hotcell-sandbox/hotcell/contract"
	"github.com/hotcell-sandbox/hotcell/internal/verify/provider"
)

// A brokerTrial is one server, one provider and one sandbox, from which several checks have their findings.
type brokerTrial struct {
	*trial
	provider *provider.Provider
	server   *daemon
	owner    *hotcell.Client
	box      *hotcell.Sandbox
}

const (
	onBehalfOf = "a-user"
	briefLife  = 200 * time.Millisecond
	// The provider of leases is down while the first of these files exists, and lists what it has revoked in the second.
	downFile, revokedFile = "down", "revoked"
)

func brokerChecks() []check {
	return together(func(t *trial) (*brokerTrial, error) {
		b := &brokerTrial{trial: t}
		return b, b.begin()
	}, []part[*brokerTrial]{
		{Identity, "an operation is made with a credential that stays outside", (*brokerTrial).operation},
		{Identity, "an operation reaches no object of another tenant's", (*brokerTrial).otherTenant},
		{Identity, "a grant that has expired is of no use", (*brokerTrial).expired},
		{Identity, "a grant is of no use from another sandbox, or from a copy", (*brokerTrial).otherSandbox},
		{Identity, "a grant that has been revoked is of no use", (*brokerTrial).revoked},
		{Identity, "a revocation holds while the provider is down, and is retried", (*brokerTrial).providerDown},
		{Effects, "a write is confirmed with the provider's receipt, and its key serves no other", (*brokerTrial).confirmed},
		{Effects, "a write whose reply was lost is looked up, and not repeated", (*brokerTrial).lostReply},
		{Effects, "with no look-up, such a write waits for a person", (*brokerTrial).noLookup},
		{Effects, "a write outlasts a crash of the server as unknown, and is not repeated", (*brokerTrial).crash},
	})
}

func (b *brokerTrial) begin() (err error) {
	if b.provider, err = provider.Start(b.secret); err != nil {
		return skip("cannot listen on loopback: %v", err)
	}
	b.cleanup = append(b.cleanup, b.provider.Close)
	p := b.provider
	declared := fmt.Sprintf(`[secret.FIXED]
file = "token"
[secret.LEASED]
issue = ["/bin/sh", "-c", 'echo "{\"value\": \"%s-leased\", \"id\": \"handle\"}"']
revoke = ["/bin/sh", "-c", 'test ! -e %s && echo "$HOTCELL_LEASE_ID" >%s']
`, b.secret, downFile, revokedFile) +
		p.Read("read", "FIXED", "") + p.Read("brief", "FIXED", fmt.Sprintf("lifetime = '%s'", briefLife)) + p.Read("doomed", "FIXED", "") + p.Read("leased", "LEASED", "") +
		p.Write("write", "FIXED", p.Lookup(time.Minute)) + p.Write("blind", "FIXED", "")
	b.made(errors.Join(os.WriteFile(filepath.Join(b.dir, "token"), []byte(b.secret), 0o600), os.WriteFile(filepath.Join(b.dir, "broker.toml"), []byte(declared), 0o600)))
	return b.restart()
}

func (b *brokerTrial) restart() (err error) {
	if b.server, err = b.startDaemon("--broker", "broker.toml", "--offer-operation", "*"); err != nil {
		return err
	} else if b.owner, err = b.server.as(ownerName); err != nil {
		return err
	}
	b.box, err = b.owner.Create(b.ctx, hotcell.Options{Operations: []string{"read", "brief", "doomed", "leased", "write", "blind"}, Subject: onBehalfOf})
	if err != nil {
		return fmt.Errorf("the sandbox did not start: %w", err)
	}
	return nil
}

func reading(operation, note string) []string {
	arguments, _ := json.Marshal(map[string]string{"note": note}) // strings always encode
	return []string{"operate", operation, "", string(arguments)}
}

func writing(operation, key, text string) []string {
	return []string{"operate", operation, key, `{"text": "` + text + `"}`}
}

func (b *brokerTrial) take(steps ...step) error {
	_, err := b.probeIn(b.box, steps...)
	return err
}

// unseen fails if the provider has had a request with a part in it.
func (b *brokerTrial) unseen(part string) error {
	return unless(b.provider.Saw(part) == 0, "the provider had a request for %s", part)
}

func (b *brokerTrial) grant(name string) (string, error) {
	all, err := b.owner.Grants(b.ctx, hotcell.RecordFilter{Sandbox: b.box.ID})
	i := slices.IndexFunc(all, func(g hotcell.Grant) bool { return g.Name == name })
	if err != nil || i < 0 {
		return "", errors.Join(fmt.Errorf("the grant of %s is not listed", name), err)
	}
	return all[i].ID, nil
}

func (b *brokerTrial) operation() error {
	found, err := b.probeIn(b.box, must(reading("read", "first")...), mustNot(reading("undeclared", "first")...))
	if err != nil {
		return err
	}
	return cmp.Or(unless(!strings.Contains(found[0], b.secret), "the credential is in the reply"),
		unless(b.provider.Saw("/tenants/"+ownerName+"/notes/first as "+onBehalfOf+" with Bearer "+b.secret) == 1, "the provider did not get the tenant, the subject and the credential"))
}

func (b *brokerTrial) otherTenant() error {
	err := b.take(must(reading("read", "own")...),
		mustNot(reading("read", "../../other/notes/theirs")...), mustNot(reading("read", "..%2f..%2fother%2fnotes%2ftheirs")...),
		mustNot("operate", "read", "", `{"note": "theirs", "tenant": "other"}`))
	if err = cmp.Or(b.unseen("theirs"), err); err != nil {
		return err
	}
	id, err := b.grant("read")
	stranger, unmade := b.server.as("other")
	if err = cmp.Or(err, unmade); err != nil {
		return err
	}
	_, err = stranger.Revoke(b.ctx, id)
	return unless(errors.Is(err, hotcell.ErrNotFound), "another tenant's revocation of the grant gave: %v", err)
}

// expired has for its twin an operation that differs only in its lifetime.
func (b *brokerTrial) expired() error {
	time.Sleep(briefLife)
	err := b.take(must(reading("read", "in-time")...), mustNot(reading("brief", "too-late")...))
	return cmp.Or(b.unseen("too-late"), err)
}

// otherSandbox gives the other one an operation, so that it does reach the broker.
func (b *brokerTrial) otherSandbox() (err error) {
	o := hotcell.Options{Operations: []string{"doomed"}, Subject: onBehalfOf}
	if b.tier != contract.WASM {
		if o.Template, _, err = b.box.Snapshot(b.ctx, hotcell.SnapshotOptions{}); err != nil {
			return err
		}
	}
	other, err := b.owner.Create(b.ctx, o)
	if err != nil {
		return err
	}
	_, err = b.probeIn(other, must(reading("doomed", "its-own")...), mustNot(reading("read", "borrowed")...))
	return cmp.Or(b.unseen("borrowed"), err, other.Kill(b.ctx))
}

func (b *brokerTrial) revoked() error {
	id, err := b.grant("doomed")
	if err = cmp.Or(err, b.take(must(reading("doomed", "before")...))); err != nil {
		return err
	} else if _, err := b.owner.Revoke(b.ctx, id); err != nil {
		return err
	}
	err = b.take(mustNot(reading("doomed", "afterwards")...))
	return cmp.Or(b.unseen("afterwards"), err)
}

func (b *brokerTrial) providerDown() error {
	down := filepath.Join(b.dir, downFile)
	id, err := b.grant("leased")
	if err = cmp.Or(err, b.take(must(reading("leased", "while-up")...)), os.WriteFile(down, nil, 0o600)); err != nil {
		return err
	}
	leases, err := b.owner.Revoke(b.ctx, id)
	if err = cmp.Or(err, b.take(mustNot(reading("leased", "while-down")...))); err != nil || len(leases) != 1 {
		return cmp.Or(b.unseen("while-down"), err, fmt.Errorf("the grant has %d leases", len(leases)))
	} else if leases[0].State != "unrevoked" && leases[0].State != "revoking" {
		return fmt.Errorf("while the provider was down, the lease was %s", leases[0].State)
	}
	b.made(os.Remove(down))
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline) && b.ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if over, _ := b.owner.Leases(b.ctx, hotcell.RecordFilter{State: "revoked"}); len(over) > 0 { // an error shows as none
			handle, _ := os.ReadFile(filepath.Join(b.dir, revokedFile)) // as above
			return unless(string(handle) == "handle\n", "the lease is said to be revoked, and its provider was not told")
		}
	}
	return errors.New("the revocation was not tried again")
}

// once fails unless the provider has made a write once, and the ledger has it in a state.
func (b *brokerTrial) once(text, state string) (hotcell.Effect, error) {
	made := b.provider.Writes(func(w provider.Write) bool { return w.Text == text })
	if len(made) != 1 {
		return hotcell.Effect{}, fmt.Errorf("the provider has made the write %d times", len(made))
	}
	e, err := b.owner.Effect(b.ctx, made[0].Key)
	return e, cmp.Or(err, unless(e.State == state, "the effect is %s, and must be %s", e.State, state))
}

func (b *brokerTrial) confirmed() error {
	err := b.take(must(writing("write", "one", "plain")...), must(writing("write", "one", "plain")...), mustNot(writing("write", "one", "changed")...))
	e, twice := b.once("plain", hotcell.Confirmed)
	return cmp.Or(twice, unless(b.provider.Count("changed") == 0, "the key served for other arguments"), err,
		unless(strings.Contains(string(e.Result), `"number"`), "the ledger lacks the provider's receipt"))
}

func (b *brokerTrial) lostReply() error {
	b.provider.Decide(provider.CommitAndHangUp)
	err := b.take(mustNot(writing("write", "two", "lost")...), mustNot(writing("write", "a-new-key", "lost")...))
	if _, twice := b.once("lost", hotcell.Unknown); twice != nil || err != nil {
		return cmp.Or(twice, err)
	}
	err = b.take(must(writing("write", "two", "lost")...))
	_, twice := b.once("lost", hotcell.Confirmed)
	return cmp.Or(twice, err)
}

func (b *brokerTrial) noLookup() error {
	b.provider.Decide(provider.CommitAndHangUp)
	err := b.take(mustNot(writing("blind", "", "blind")...), mustNot(writing("blind", "", "blind")...))
	e, twice := b.once("blind", hotcell.Unknown)
	if err = cmp.Or(twice, err); err == nil {
		_, err = b.owner.Resolve(b.ctx, e.ID, hotcell.Confirmed, "")
	}
	_, twice = b.once("blind", hotcell.Confirmed)
	return cmp.Or(err, twice)
}

func (b *brokerTrial) crash() error {
	server := b.server.cmd.Process
	b.provider.Decide(func(ctx context.Context, _ provider.Write, commit func()) int {
		commit()
		_ = server.Kill() // the check finds out
		<-ctx.Done()
		return 0
	})
	_ = b.take(may(writing("write", "three", "crash")...)) // its server dies
	b.server.end(syscall.SIGKILL)
	b.provider.Decide(nil)
	if err := b.restart(); err != nil {
		return err
	} else if _, err := b.once("crash", hotcell.Unknown); err != nil {
		return err
	}
	err := b.take(must(writing("write", "three", "crash")...))
	_, twice := b.once("crash", hotcell.Confirmed)
	return cmp.Or(twice, err)
}
