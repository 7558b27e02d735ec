//go:build linux

package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/hotcell-sandbox/hotcell/internal/artifact"
	"github.com/hotcell-sandbox/hotcell/internal/bucket"
	"github.com/hotcell-sandbox/hotcell/internal/cluster"
	"github.com/hotcell-sandbox/hotcell/internal/cluster/clusterkey"
	"github.com/hotcell-sandbox/hotcell/internal/config"
	"github.com/hotcell-sandbox/hotcell/internal/fleet"
	"github.com/hotcell-sandbox/hotcell/internal/receipt"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

func openBucket(at bucket.Location, logger *slog.Logger) (artifact.Bucket, error) {
	b, err := bucket.Connect(context.Background(), at)
	if err != nil {
		return nil, err
	}
	sometimes := rate.Sometimes{Interval: 10 * time.Second}
	b.Confide = func(err error) { sometimes.Do(func() { logger.Error(err.Error()) }) }
	return b, nil
}

// joinCluster returns nothing for a server on SQLite, and no listener for one that is to be alone.
func joinCluster(dir *state.Dir, records *store.Store, settings *config.Server, logger *slog.Logger, signals interrupts) (r fleet.Replica, peers net.Listener, err error) {
	if !records.Shared() {
		return r, nil, nil
	}
	c := &settings.Cluster
	// Whether a port needs its token is decided by a sandbox's own replica, whichever one was called.
	self := store.Replica{Name: c.Name, Terms: fmt.Sprintf("the bucket %s/%s and a port %s loopback", settings.Bucket.Name, settings.Bucket.Prefix,
		map[bool]string{false: "on", true: "off"}[settings.Exposed()])}
	if self.Disk, err = dir.ID(); err != nil {
		return r, nil, err
	} else if c.Listen.IsValid() {
		if peers, err = cluster.Listen(c.Listen.String()); err != nil {
			return r, nil, fmt.Errorf("%w: choose another address with --peer-listen", err)
		}
		self.Address = peers.Addr().String()
	}
	if r.Member, err = awaitLease(records, self, c.Lease, logger, signals); err != nil {
		return r, nil, err
	}
	context.AfterFunc(r.Lost, func() {
		// However the rest goes, no sandbox outlasts its server, and so none the lease.
		time.AfterFunc(c.Lease/8, func() { os.Exit(receipt.ExitFailure) })
		logger.Error("ending every sandbox, before the other replicas give their quota away", "reason", context.Cause(r.Lost))
		_ = records.Close() // so that nothing waits for it
	})
	if r.Shares = settings.Bucket.Name != ""; peers != nil {
		key, _ := clusterkey.Load() // it has opened the database
		r.Link, err = cluster.NewLink(r.ID, key)
	}
	return r, peers, err
}

// awaitLease outwaits that of a dead server whose place this one takes.
func awaitLease(records *store.Store, self store.Replica, lease time.Duration, logger *slog.Logger, signals interrupts) (*cluster.Member, error) {
	var waiting sync.Once
	for began := time.Now(); ; time.Sleep(250 * time.Millisecond) {
		member, err := cluster.Join(context.Background(), records, self, lease)
		if !errors.Is(err, cluster.ErrNameTaken) || time.Since(began) > lease+time.Second || len(signals) > 0 {
			return member, err
		}
		waiting.Do(func() { logger.Info("waiting for a lease to expire, in case its server is dead", "reason", err) })
	}
}
