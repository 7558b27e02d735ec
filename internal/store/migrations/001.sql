-- Every statement here and in the code runs on both SQLite and PostgreSQL.
-- Times are microseconds since 1970, and 0 is "not yet".

CREATE TABLE tenants (
	name    TEXT PRIMARY KEY,
	created BIGINT NOT NULL
);

CREATE TABLE api_keys (
	id      TEXT PRIMARY KEY,
	tenant  TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
	hash    TEXT NOT NULL UNIQUE,
	created BIGINT NOT NULL,
	revoked BIGINT NOT NULL
);

CREATE TABLE secrets (
	id       TEXT PRIMARY KEY,
	tenant   TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
	name     TEXT NOT NULL,
	version  BIGINT NOT NULL,
	sealed   TEXT NOT NULL,
	metadata TEXT NOT NULL,
	created  BIGINT NOT NULL,
	updated  BIGINT NOT NULL,
	UNIQUE (tenant, name)
);

-- A row for each sandbox and one-shot run, under the id of its receipt.
CREATE TABLE runs (
	id       TEXT PRIMARY KEY,
	tenant   TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
	sandbox  TEXT NOT NULL,
	template TEXT NOT NULL,
	started  BIGINT NOT NULL,
	ended    BIGINT NOT NULL,
	outcome  TEXT NOT NULL,
	reason   TEXT NOT NULL
);
CREATE INDEX runs_by_tenant ON runs (tenant, started, id);
CREATE INDEX runs_by_sandbox ON runs (sandbox) WHERE sandbox <> '';
CREATE INDEX runs_unended ON runs (ended) WHERE ended = 0;
