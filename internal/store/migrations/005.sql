-- What replicas share. On SQLite the new tables stay empty, and the new columns too.

-- A row for each start of a server. It lives until its lease expires, by the database's clock.
CREATE TABLE replicas (
	id      TEXT PRIMARY KEY,
	-- The name outlasts a restart. The disk is the id of its state directory.
	name    TEXT NOT NULL,
	disk    TEXT NOT NULL,
	address TEXT NOT NULL,
	-- The settings on which all must agree.
	terms   TEXT NOT NULL,
	state   TEXT NOT NULL,
	room    BIGINT NOT NULL,
	renewed BIGINT NOT NULL,
	expires BIGINT NOT NULL
);

-- A fingerprint of the cluster's key.
ALTER TABLE log ADD COLUMN cluster TEXT NOT NULL DEFAULT '';

ALTER TABLE runs ADD COLUMN replica TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD COLUMN receipt TEXT NOT NULL DEFAULT '';
DROP INDEX runs_unended;
CREATE INDEX runs_unended ON runs (replica) WHERE ended = 0;

-- A row for each sandbox that is running or paused. One that is paused may have no replica.
CREATE TABLE sandboxes (
	id       TEXT PRIMARY KEY,
	tenant   TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
	replica  TEXT NOT NULL,
	-- These are for listings. The labels are hashes of what can be searched for.
	position TEXT NOT NULL,
	paused   BOOLEAN NOT NULL,
	labels   TEXT NOT NULL,
	body     TEXT NOT NULL
);
CREATE INDEX sandboxes_by_tenant ON sandboxes (tenant, position);
CREATE INDEX sandboxes_by_replica ON sandboxes (replica);

-- What a tenant has on one replica, in all.
CREATE TABLE holdings (
	tenant     TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
	replica    TEXT NOT NULL,
	sandboxes  BIGINT NOT NULL,
	memory     BIGINT NOT NULL,
	disk       BIGINT NOT NULL,
	milli_cpus BIGINT NOT NULL,
	writing    BIGINT NOT NULL,
	PRIMARY KEY (tenant, replica)
);

-- The row that is locked to take more of a tenant's quota.
CREATE TABLE quotas (
	tenant TEXT PRIMARY KEY REFERENCES tenants ON DELETE CASCADE,
	-- When its creates so far will have been paid for, at its rate.
	paid   BIGINT NOT NULL,
	-- All the bytes that it has ever been let store.
	stored BIGINT NOT NULL
);

-- The replica, by name, that has a tenant's volumes, or its builds under way.
CREATE TABLE homes (
	tenant  TEXT NOT NULL REFERENCES tenants ON DELETE CASCADE,
	kind    TEXT NOT NULL,
	replica TEXT NOT NULL,
	bytes   BIGINT NOT NULL,
	PRIMARY KEY (tenant, kind)
);
