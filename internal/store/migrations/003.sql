-- The broker's grants, leases and effects. Package broker says what the columns mean. The
-- command line's tenant has no row in tenants, so there is no reference to that.
CREATE TABLE ledger (
	id       TEXT PRIMARY KEY,
	kind     TEXT NOT NULL,
	tenant   TEXT NOT NULL,
	sandbox  TEXT NOT NULL,
	receipt  TEXT NOT NULL,
	state    TEXT NOT NULL,
	created  BIGINT NOT NULL,
	updated  BIGINT NOT NULL,
	owner    TEXT NOT NULL,
	due      BIGINT NOT NULL,
	grouped  TEXT NOT NULL,
	sealed   TEXT NOT NULL,
	body     TEXT NOT NULL
);
CREATE INDEX ledger_by_age ON ledger (kind, created, id);
CREATE INDEX ledger_by_tenant ON ledger (tenant, kind, created, id);
CREATE INDEX ledger_by_sandbox ON ledger (sandbox, kind, created, id);
CREATE INDEX ledger_by_receipt ON ledger (receipt, kind, created, id);
CREATE INDEX ledger_by_state ON ledger (state, kind, created, id);
CREATE INDEX ledger_by_owner ON ledger (owner, state) WHERE owner <> '';
CREATE INDEX ledger_by_due ON ledger (due) WHERE due <> 0;
CREATE INDEX ledger_by_group ON ledger (grouped, state) WHERE grouped <> '';
