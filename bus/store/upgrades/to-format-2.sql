-- Turns format 1 into format 2.
ALTER TABLE agents ADD COLUMN limited_since INTEGER NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN outages INTEGER NOT NULL DEFAULT 0;
ALTER TABLE messages ADD COLUMN after_ids TEXT;
ALTER TABLE messages ADD COLUMN failed_with INTEGER;
ALTER TABLE messages ADD COLUMN report TEXT;
ALTER TABLE messages ADD COLUMN origin TEXT;
ALTER TABLE children ADD COLUMN review TEXT;
ALTER TABLE children ADD COLUMN submission TEXT;
ALTER TABLE children ADD COLUMN given_up TEXT;
ALTER TABLE children ADD COLUMN stop TEXT;
ALTER TABLE children ADD COLUMN landing TEXT;
ALTER TABLE children ADD COLUMN is_capped INTEGER NOT NULL DEFAULT 0;
ALTER TABLE children ADD COLUMN awaits_count INTEGER NOT NULL DEFAULT 0;

DROP VIEW mail;
CREATE VIEW mail AS
SELECT id, ts, from_agent, to_agent, kind, lane, priority, reply_to, thread, outcome,
       iif(via IS 'waiting' OR via IS 'withheld', 'new', status) AS status,
       expires_at, tries, timeout, deliveries, holder, via, token, lease_from, lease_until,
       deadline, reminded, claimed_at, read_at, answered_at, ended_at, retried_as, note, subject, body,
       after_ids, failed_with, report AS report_json,
       coalesce((SELECT name FROM agents WHERE agent_id = from_agent), from_agent) AS from_name,
       coalesce((SELECT name FROM agents WHERE agent_id = to_agent), to_agent) AS to_name,
       (SELECT name FROM agents WHERE agent_id = holder) AS holder_name
FROM messages;

CREATE TABLE prerequisites (
    needs INTEGER NOT NULL,
    job   INTEGER NOT NULL,
    PRIMARY KEY (needs, job)
) STRICT, WITHOUT ROWID;

CREATE TABLE diffs (
    job    INTEGER PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE,
    is_cut INTEGER NOT NULL,
    patch  TEXT NOT NULL
) STRICT;

CREATE TABLE spending (
    cap      TEXT PRIMARY KEY,
    tokens   INTEGER NOT NULL,
    cost_usd REAL NOT NULL
) STRICT, WITHOUT ROWID;

CREATE VIRTUAL TABLE search USING fts5 (
    words, tokenize = 'trigram case_sensitive 1', detail = none, content = '', contentless_delete = 1
);

CREATE INDEX checking ON messages (holder) WHERE via = 'checking';
CREATE INDEX replaceable_while_waiting ON messages (from_agent, to_agent, latest) WHERE via = 'waiting' AND latest IS NOT NULL;
CREATE INDEX failed_together ON messages (failed_with) WHERE failed_with IS NOT NULL;
CREATE INDEX prerequisites_of ON prerequisites (job);
CREATE INDEX children_by_agent ON children (agent_id);
