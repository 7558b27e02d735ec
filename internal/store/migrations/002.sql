-- The operator's keys belong to the tenant with no name.
INSERT INTO tenants VALUES ('', 0);

-- The caller's own name for the work.
ALTER TABLE runs ADD COLUMN run_id TEXT NOT NULL DEFAULT '';
CREATE INDEX runs_by_end ON runs (ended) WHERE ended <> 0;

-- The audit log. Package audit says what the columns mean.
CREATE TABLE events (
	seq     BIGINT PRIMARY KEY,
	at      BIGINT NOT NULL,
	tenant  TEXT NOT NULL,
	sandbox TEXT NOT NULL,
	run_id  TEXT NOT NULL,
	kind    TEXT NOT NULL,
	body    TEXT NOT NULL,
	hash    TEXT NOT NULL
);
CREATE INDEX events_by_tenant ON events (tenant, seq);
CREATE INDEX events_by_sandbox ON events (sandbox, seq) WHERE sandbox <> '';
CREATE INDEX events_by_run ON events (run_id, seq) WHERE run_id <> '';
CREATE INDEX events_by_tenants_run ON events (run_id, tenant, seq) WHERE run_id <> '';

-- One row, which each writer of the log locks.
CREATE TABLE log (
	id           BIGINT PRIMARY KEY,
	seq          BIGINT NOT NULL DEFAULT 0,
	hash         TEXT NOT NULL DEFAULT '',
	signer       TEXT NOT NULL DEFAULT '',
	signature    TEXT NOT NULL DEFAULT '',
	-- The place and hash of the last event that has expired, signed, as JSON.
	expired      TEXT NOT NULL DEFAULT '',
	spool_file   TEXT NOT NULL DEFAULT '',
	spool_offset BIGINT NOT NULL DEFAULT 0,
	-- It hides places in the log, which would show a tenant how busy the others are.
	token_key    TEXT NOT NULL
);

-- A row for each tenant whose erasure has begun and not ended.
CREATE TABLE erasures (
	tenant TEXT PRIMARY KEY
);
