package cli

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/hotcell-sandbox/hotcell/internal/broker"
	"github.com/hotcell-sandbox/hotcell/internal/state"
	"github.com/hotcell-sandbox/hotcell/internal/store"
)

// A localBroker is that of a process which is no server. It opens the database only when it is
// first asked for, since most runs have no grant.
type localBroker struct {
	dir *state.Dir

	mu     sync.Mutex
	broker *broker.Broker
	finish func() error
	closed bool
}

func (l *localBroker) open() (*broker.Broker, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.broker != nil {
		return l.broker, nil
	} else if l.closed {
		return nil, errors.New("hotcell is ending")
	}
	records, err := store.Open(context.Background(), l.dir.Home())
	if err != nil {
		return nil, err
	}
	peers := l.dir.Peers()
	b := &broker.Broker{Ledger: records, Peers: peers}
	if err := b.Recover(context.Background()); err != nil {
		return nil, errors.Join(err, records.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	var upkeep sync.WaitGroup
	upkeep.Go(func() { b.Tend(ctx, func(err error) { say(os.Stderr, "cannot keep the ledger: "+err.Error()) }) })
	upkeep.Go(func() {
		for tick := time.Tick(time.Second); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				_ = records.Sync(ctx) // or its write-ahead log would grow; the last one reports
			}
		}
	})
	l.broker, l.finish = b, func() error {
		stop()
		slow := time.AfterFunc(time.Second, func() { say(os.Stderr, "waiting for the revocation of a lease, which may be an earlier run's") })
		upkeep.Wait()
		slow.Stop()
		return errors.Join(peers.Close(), records.Sync(context.Background()), records.Close())
	}
	return b, nil
}

func (l *localBroker) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed = true; l.finish == nil {
		return nil
	}
	return l.finish()
}
