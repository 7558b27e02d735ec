package store

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// A Run is the record of a sandbox, or of a one-shot run.
type Run struct {
	// ID is that of its receipt.
	ID     string `json:"id"`
	Tenant string `json:"-"`
	// Sandbox and Template are empty for a one-shot run.
	Sandbox  string `json:"sandbox,omitempty"`
	Template string `json:"template,omitempty"`
	// RunID is the caller's own name for the work, if it gave one.
	RunID   string    `json:"run_id,omitempty"`
	Started time.Time `json:"started"`
	// The rest is set once it has ended.
	Ended   time.Time `json:"ended,omitzero"`
	Outcome string    `json:"outcome,omitempty"`
	Reason  string    `json:"reason,omitempty"`
}

const runColumns = `id, tenant, sandbox, template, started, ended, outcome, reason, run_id`

func scanRun(row scanner) (r Run, err error) {
	err = row.Scan(&r.ID, &r.Tenant, &r.Sandbox, &r.Template, (*moment)(&r.Started), (*moment)(&r.Ended), &r.Outcome, &r.Reason, &r.RunID)
	return r, err
}

// BeginRun records that a run has started.
func (s *Store) BeginRun(ctx context.Context, r Run) error {
	defer s.turn()()
	_, err := s.beginRun.ExecContext(ctx, r.ID, r.Tenant, r.Sandbox, storable(r.Template), r.Started.UnixMicro(), r.RunID, s.replica)
	return err
}

// An Ending is how a run ended.
type Ending struct {
	ID, Outcome string
	// Reason may quote a sandbox, and is cut short.
	Reason string
	At     time.Time
	// Receipt is set in a shared store. A host keeps its own as files.
	Receipt []byte
}

// EndRun records one. The first stands.
func (s *Store) EndRun(ctx context.Context, e Ending) error {
	defer s.turn()()
	_, err := endRun(ctx, s.quick, &e)
	return err
}

type executor interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

func endRun(ctx context.Context, db executor, e *Ending) (int64, error) {
	return affected(db.ExecContext(ctx, `UPDATE runs SET ended = $1, outcome = $2, reason = $3, receipt = $4 WHERE id = $5 AND ended = 0`,
		e.At.UnixMicro(), e.Outcome, storable(fmt.Sprintf("%.1000s", e.Reason)), string(e.Receipt), e.ID))
}

// Receipt returns that of an [Ending].
func (s *Store) Receipt(ctx context.Context, id string) (text []byte, err error) {
	err = s.reads.QueryRowContext(ctx, `SELECT receipt FROM runs WHERE id = $1`, id).Scan(&text)
	return text, err
}

// Unended returns this host's runs that have not ended.
func (s *Store) Unended(ctx context.Context) ([]Run, error) {
	return all(ctx, s.reads, scanRun, `SELECT `+runColumns+` FROM runs WHERE ended = 0 AND replica = $1`, s.replica)
}

// ExpireRuns forgets those that ended before a time.
func (s *Store) ExpireRuns(ctx context.Context, before time.Time) error {
	return s.deleteFrom(ctx, "runs", `ended <> 0 AND ended < $1`, before.UnixMicro())
}

func (s *Store) deleteFrom(ctx context.Context, table, where string, args ...any) (err error) {
	statement := fmt.Sprintf(`DELETE FROM %s WHERE id IN (SELECT id FROM %[1]s WHERE %s LIMIT %d)`, table, where, batchSize)
	for count := int64(batchSize); count == batchSize && err == nil; {
		err = s.change(ctx, func(tx *sql.Tx) (err error) {
			count, err = affected(tx.ExecContext(ctx, statement, args...))
			return err
		})
	}
	return err
}

// Run returns one of a tenant's, by its own id or its sandbox's. A sandbox that has been resumed has several, and this is its latest.
func (s *Store) Run(ctx context.Context, tenant, idOrSandbox string) (Run, error) {
	key := storable(idOrSandbox)
	found, err := all(ctx, s.reads, scanRun, `SELECT `+runColumns+` FROM runs WHERE id = $1
		UNION ALL SELECT `+runColumns+` FROM runs WHERE sandbox = $2 AND sandbox <> '' ORDER BY started DESC LIMIT 1`, key, key)
	if err != nil {
		return Run{}, err
	} else if len(found) == 0 || found[0].Tenant != tenant {
		return Run{}, fail(ErrNotFound, "there is no run or sandbox %.100q", idOrSandbox)
	}
	return found[0], nil
}

// Runs returns a page of a tenant's, newest first, and the token of the next if there is one.
func (s *Store) Runs(ctx context.Context, tenant string, limit int, token string) (page []Run, next string, err error) {
	before := int64(math.MaxInt64)
	started, id, _ := strings.Cut(storable(token), ".")
	if token != "" {
		if before, err = strconv.ParseInt(started, 10, 64); err != nil {
			return nil, "", errToken()
		}
	}
	page, err = all(ctx, s.reads, scanRun, `SELECT `+runColumns+` FROM runs WHERE tenant = $1 AND (started, id) < ($2, $3)
		ORDER BY started DESC, id DESC LIMIT $4`, tenant, before, id, limit+1)
	if len(page) > limit {
		page, next = page[:limit], fmt.Sprint(page[limit-1].Started.UnixMicro(), ".", page[limit-1].ID)
	}
	return page, next, err
}
