-- Changes the tables of format 1. It runs again if the upgrade does.

ALTER TABLE sutler_log ADD COLUMN IF NOT EXISTS commit_id bigint NOT NULL DEFAULT 0;

-- A format 1 replica stops writing when it sees the format change. But it would keep the lease or take it,
-- and one that is just starting can miss the change. So the database refuses it, until the format is 1 again.
CREATE OR REPLACE FUNCTION sutler_fence_format_1() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT format FROM sutler_head) = 1 THEN
        RETURN NEW;
    ELSIF TG_TABLE_NAME = 'sutler_lease' THEN
        RETURN NULL;
    END IF;
    RAISE EXCEPTION 'the database is now in format %; upgrade this replica', OLD.format;
END $$;

DO $$
BEGIN
    CREATE TRIGGER sutler_fence_format_1 BEFORE UPDATE OF revision ON sutler_head FOR EACH ROW
        WHEN (current_setting('sutler.knows_format_2', true) IS DISTINCT FROM 'on')
        EXECUTE FUNCTION sutler_fence_format_1();
    CREATE TRIGGER sutler_fence_format_1 BEFORE UPDATE OF expires ON sutler_lease FOR EACH ROW
        WHEN (current_setting('sutler.knows_format_2', true) IS DISTINCT FROM 'on')
        EXECUTE FUNCTION sutler_fence_format_1();
EXCEPTION WHEN duplicate_object THEN
    NULL;
END $$;
