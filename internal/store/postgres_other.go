//go:build !linux

package store

import (
	"context"
	"errors"

	"github.com/hotcell-sandbox/hotcell/internal/cluster/clusterkey"
)

// OpenShared is for servers, which need Linux.
func OpenShared(context.Context, string, clusterkey.Key) (*Store, error) {
	return nil, errors.New("only hotcell on Linux reads PostgreSQL: run this on a replica, or unset " + URLVariable)
}

// IsAway is never so of SQLite.
func IsAway(error) bool { return false }
