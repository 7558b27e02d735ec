//go:build linux

package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/sys/unix"

	"github.com/hotcell-sandbox/hotcell/internal/cluster/clusterkey"
	"github.com/hotcell-sandbox/hotcell/internal/signing"
)

// silence is how long either end waits for the other, before it takes a connection for cut. Until
// then, a replica that was cut off in the middle of a change holds up every other's.
const silence = 5 * time.Second

// OpenShared opens a PostgreSQL database, and makes or upgrades its tables if need be.
func OpenShared(ctx context.Context, url string, key clusterkey.Key) (*Store, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil || !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://") {
		// Not the library's error, which may show the password of a URL that is malformed.
		return nil, errors.New("the database's URL is malformed, or names a file that cannot be read: write postgres://USER:PASSWORD@HOST:PORT/NAME, with % escapes in the password")
	}
	bound(config)
	connect := func(connections int) *sql.DB {
		db := stdlib.OpenDB(*config)
		db.SetMaxOpenConns(connections)
		db.SetMaxIdleConns(connections)
		db.SetConnMaxIdleTime(time.Minute)
		return db
	}
	s := &Store{shared: true, signing: signing.Fixed(key.ECDSA(clusterkey.Signing)), key: key.Bytes(clusterkey.Sealing), keyFile: clusterkey.Variable}
	s.durable, s.reads, s.searches, s.upkeep = connect(4), connect(4), connect(2), connect(2)
	s.quick = s.durable
	if err = s.prepare(ctx); err == nil {
		err = s.checkKey(ctx, hex.EncodeToString(key.Bytes(clusterkey.Fingerprint)))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the database %s at %s: %w", config.Database, config.Host, err), s.Close())
	}
	return s, nil
}

// bound sets what the store relies on, whatever the URL or the server says.
func bound(config *pgx.ConnConfig) {
	dialer := &net.Dialer{
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 2 * time.Second, Interval: time.Second, Count: 3},
		Control: func(network, _ string, conn syscall.RawConn) (err error) {
			if network == "unix" {
				return nil
			}
			return errors.Join(conn.Control(func(fd uintptr) {
				err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(silence.Milliseconds()))
			}), err)
		},
	}
	config.DialFunc, config.ConnectTimeout = dialer.DialContext, silence
	millis := fmt.Sprint(silence.Milliseconds())
	for name, value := range map[string]string{
		"application_name": "hotcell", "idle_in_transaction_session_timeout": millis, "tcp_user_timeout": millis,
		"tcp_keepalives_idle": "2", "tcp_keepalives_interval": "1", "tcp_keepalives_count": "3",
		// Each statement must see what the last holder of a lock has written.
		"default_transaction_isolation": "read committed",
	} {
		config.RuntimeParams[name] = value
	}
}

// checkKey keeps a replica with another key from signing the log, and from sealing what the rest cannot read.
func (s *Store) checkKey(ctx context.Context, fingerprint string) error {
	return s.change(ctx, func(tx *sql.Tx) error {
		count, err := affected(tx.ExecContext(ctx, `UPDATE log SET cluster = $1 WHERE cluster IN ('', $1)`, fingerprint))
		if err == nil && count == 0 {
			return fmt.Errorf("it was made under another %s: set that to the same as its other servers have", clusterkey.Variable)
		}
		return err
	})
}

// IsAway reports whether an error is that of a database which cannot be reached.
func IsAway(err error) bool {
	if _, unconnected := errors.AsType[*pgconn.ConnectError](err); unconnected {
		return true
	} else if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		// A connection that failed, no resources, an operator's intervention, a standby, and an idle transaction.
		return strings.HasPrefix(refusal.Code, "08") || strings.HasPrefix(refusal.Code, "53") || strings.HasPrefix(refusal.Code, "57") ||
			refusal.Code == "25006" || refusal.Code == "25P03"
	}
	_, cut := errors.AsType[*net.OpError](err)
	return cut || errors.Is(err, driver.ErrBadConn) || errors.Is(err, pgconn.ErrConnClosed) || errors.Is(err, io.ErrUnexpectedEOF)
}
