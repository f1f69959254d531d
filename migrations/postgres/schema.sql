-- One row. Every commit locks it, which puts all writes in one order.
CREATE TABLE sutler_head (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    format integer NOT NULL DEFAULT 1,
    -- Set while an upgrade from that format is unfinished.
    upgrading_from integer,
    key_fingerprint text,
    revision bigint NOT NULL DEFAULT 1,
    -- Bytes ever appended to sutler_log.
    logged bigint NOT NULL DEFAULT 0
);
INSERT INTO sutler_head DEFAULT VALUES;

-- The newest value of each key. Keys are bytes, so that they sort the same in every locale.
CREATE TABLE sutler_entries (
    key bytea PRIMARY KEY,
    revision bigint NOT NULL,
    value bytea NOT NULL
) WITH (fillfactor = 80);

-- Recent commits, which every replica follows. A row is one group, under its last revision.
CREATE TABLE sutler_log (
    revision bigint PRIMARY KEY,
    logged bigint NOT NULL,
    changes bytea NOT NULL,
    -- Random, so that a replica can tell when a failover has replaced a commit that it had seen.
    commit_id bigint NOT NULL DEFAULT 0
);
-- Compressing a row would take longer than writing it, with the lock held.
ALTER TABLE sutler_log ALTER changes SET STORAGE EXTERNAL;

-- One row: which replica holds the lease to reconcile, and until when.
CREATE TABLE sutler_lease (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    epoch bigint NOT NULL DEFAULT 0,
    expires timestamptz NOT NULL DEFAULT '-infinity'
);
INSERT INTO sutler_lease DEFAULT VALUES;
