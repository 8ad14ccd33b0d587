-- Turns format 2 into format 3.
CREATE TABLE candidates (
    job   INTEGER PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE,
    line  TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('queued', 'checking', 'landing', 'reviewing', 'returned', 'waiting', 'stalled')),
    ts    INTEGER NOT NULL
) STRICT;

ALTER TABLE children ADD COLUMN done_when TEXT NOT NULL DEFAULT 'replied';
UPDATE children SET done_when = 'checked' WHERE review = 'check';
ALTER TABLE children DROP COLUMN review;
-- Format 2 also kept replies that had been dealt with. Only one that still waits may be handed in.
UPDATE children SET submission = NULL
WHERE landing IS NULL AND job NOT IN (SELECT id FROM messages WHERE via = 'checking');
-- A worktree's own record also says whether its work has landed.
ALTER TABLE children DROP COLUMN landing;
ALTER TABLE children ADD COLUMN pool INTEGER;
ALTER TABLE children ADD COLUMN place TEXT;
ALTER TABLE children ADD COLUMN error TEXT;

ALTER TABLE agents ADD COLUMN asked_name TEXT;
CREATE INDEX namesakes ON agents (asked_name) WHERE asked_name IS NOT NULL;
ALTER TABLE messages ADD COLUMN project TEXT;
ALTER TABLE messages ADD COLUMN parent INTEGER;
-- Format 2 had only times to tell a job's parent by.
UPDATE messages SET parent = found.parent FROM (
    SELECT sent.id, max(job.id) AS parent
    FROM messages AS job INDEXED BY jobs CROSS JOIN agents ON agent_id = job.holder AND agents.kind = 'session'
        CROSS JOIN messages AS sent INDEXED BY sent ON sent.from_agent = job.holder AND sent.id > job.id
    WHERE job.kind = 'delegate' AND sent.kind = 'delegate'
        AND sent.ts BETWEEN job.claimed_at AND coalesce(job.ended_at, sent.ts)
    GROUP BY sent.id) AS found
WHERE messages.id = found.id;
DROP INDEX one_per_key;
CREATE UNIQUE INDEX one_per_key ON messages (from_agent, key, to_agent, iif(to_agent GLOB 'queue:*', project, '')) WHERE key IS NOT NULL;
DROP VIEW mail;
CREATE VIEW mail AS
SELECT id, ts, from_agent, to_agent, kind, lane, priority, reply_to, thread, outcome,
       iif(via IS 'waiting' OR via IS 'withheld', 'new', status) AS status,
       expires_at, tries, timeout, deliveries, holder, via, token, lease_from, lease_until,
       deadline, reminded, claimed_at, read_at, answered_at, ended_at, retried_as, note, subject, body,
       after_ids, failed_with, report AS report_json, nullif(project, '') AS project,
       coalesce((SELECT name FROM agents WHERE agent_id = from_agent), from_agent) AS from_name,
       coalesce((SELECT name FROM agents WHERE agent_id = to_agent), to_agent) AS to_name,
       (SELECT name FROM agents WHERE agent_id = holder) AS holder_name
FROM messages;

CREATE TABLE pools (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    ts            INTEGER NOT NULL,
    most          INTEGER NOT NULL,
    is_unanswered INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE questions (
    message    INTEGER PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE,
    job        INTEGER NOT NULL,
    is_parking INTEGER NOT NULL
) STRICT;

CREATE INDEX parking ON questions (job) WHERE is_parking;

CREATE TABLE planned (
    project    TEXT NOT NULL,
    queue      TEXT NOT NULL,
    key        TEXT NOT NULL,
    job        INTEGER NOT NULL,
    title      TEXT NOT NULL,
    own_text   TEXT NOT NULL,
    whole_text TEXT NOT NULL,
    names      TEXT NOT NULL,
    redo       TEXT NOT NULL,
    PRIMARY KEY (project, queue, key)
) STRICT;

CREATE INDEX planned_jobs ON planned (job);
CREATE INDEX retried ON messages (retried_as, to_agent, status) WHERE retried_as IS NOT NULL;
CREATE INDEX by_parent ON messages (parent) WHERE parent IS NOT NULL;

CREATE TABLE landing_branches (
    project TEXT NOT NULL,
    branch  TEXT NOT NULL,
    queue   TEXT NOT NULL,
    source  TEXT NOT NULL,
    ts      INTEGER NOT NULL,
    ending  TEXT,
    PRIMARY KEY (project, branch, queue)
) STRICT;
