-- The snapshots of a server that has a bucket, and their names. Without one these stay empty.

-- Each change to a tenant's takes its next version. The epoch tells a tenant from an earlier one
-- of the same name. Up to the horizon, the rows of what is gone have been deleted.
CREATE TABLE catalogs (
	tenant  TEXT PRIMARY KEY REFERENCES tenants ON DELETE CASCADE,
	epoch   TEXT NOT NULL,
	version BIGINT NOT NULL,
	horizon BIGINT NOT NULL
);

CREATE TABLE kept (
	tenant  TEXT NOT NULL REFERENCES catalogs ON DELETE CASCADE,
	id      TEXT NOT NULL,
	version BIGINT NOT NULL,
	state   TEXT NOT NULL,
	-- Set just while that sandbox is paused, and can be resumed from this.
	sandbox TEXT NOT NULL,
	-- The process with whose death the snapshot is to be removed, if there is one.
	owner   TEXT NOT NULL,
	used    BIGINT NOT NULL,
	body    TEXT NOT NULL,
	PRIMARY KEY (tenant, id)
);
CREATE INDEX kept_by_version ON kept (tenant, version);
CREATE INDEX kept_by_sandbox ON kept (sandbox) WHERE sandbox <> '';
CREATE INDEX kept_by_owner ON kept (owner) WHERE owner <> '';

-- A row for each layer of a built image, and each snapshot that rests on it. No object's name is
-- given out again once it is to be removed, so a removal that comes late takes nothing that is needed.
CREATE TABLE kept_layers (
	tenant TEXT NOT NULL REFERENCES catalogs ON DELETE CASCADE,
	kept   TEXT NOT NULL,
	digest TEXT NOT NULL,
	object TEXT NOT NULL,
	PRIMARY KEY (tenant, kept, digest)
);
CREATE INDEX kept_layers_by_digest ON kept_layers (tenant, digest, object);
