package store

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
)

// migrations holds a file for each version of the format. A released one never changes.
//
//go:embed migrations/*.sql
var migrations embed.FS

// migrate brings a database to the newest format.
func migrate(ctx context.Context, tx *sql.Tx) error {
	steps, err := migrations.ReadDir("migrations")
	if err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY, applied BIGINT NOT NULL)`); err != nil {
		return err
	}
	var version int
	if err := tx.QueryRowContext(ctx, `SELECT COALESCE(MAX(version), 0) FROM migrations`).Scan(&version); err != nil {
		return err
	} else if version > len(steps) {
		return fmt.Errorf("it has format %d, and this hotcell reads up to %d: upgrade hotcell", version, len(steps))
	}
	for ; version < len(steps); version++ {
		statements, err := migrations.ReadFile("migrations/" + steps[version].Name())
		if err == nil {
			_, err = tx.ExecContext(ctx, string(statements))
		}
		if err == nil {
			_, err = tx.ExecContext(ctx, `INSERT INTO migrations VALUES ($1, $2)`, version+1, now().UnixMicro())
		}
		if err != nil {
			return fmt.Errorf("cannot bring it to format %d: %w", version+1, err)
		}
	}
	return nil
}
