-- name: by_id
SELECT * FROM agents WHERE agent_id = :agent_id;

-- name: by_name
SELECT * FROM agents WHERE name_key IN (:name_key, :folded);

-- name: by_alias
-- Several agents share a session id when it was resumed while still running.
SELECT agents.* FROM aliases JOIN agents USING (agent_id) WHERE alias = :alias
ORDER BY status = 'live' DESC, number;

-- name: by_id_or_name
-- The usual address in one query. A name yields to an alias, so then this finds nothing.
SELECT * FROM agents WHERE number = coalesce(
    (SELECT number FROM agents WHERE agent_id = :target),
    (SELECT number FROM agents WHERE name_key = :name_key
        AND NOT EXISTS (SELECT 1 FROM aliases WHERE alias = :target OR alias = :bare)));

-- name: by_pane
-- A nested headless session inherits its parent's pane, so the oldest session is the one.
SELECT * FROM agents WHERE pane = :pane AND tmux IS :tmux AND status = 'live'
ORDER BY kind = 'session' DESC, number;

-- name: asking_for
SELECT * FROM agents INDEXED BY namesakes WHERE asked_name = :name_key ORDER BY number DESC;

-- name: listed
SELECT * FROM agents WHERE kind IN ('session', 'script', 'remote') AND (:everyone OR status = 'live')
ORDER BY status = 'live' DESC, name_key;

-- name: create
INSERT INTO agents (agent_id, name, name_key, kind, started_at, last_seen)
VALUES (:agent_id, :name, :name_key, :kind, :now, :now);

-- name: last_number
SELECT seq FROM sqlite_sequence WHERE name = 'agents';

-- name: add_alias
INSERT OR IGNORE INTO aliases VALUES (:alias, :agent_id);

-- name: unread
SELECT total FROM tallies WHERE mailbox = :agent_id AND status = 'new';

-- name: tallies
SELECT status, total FROM tallies WHERE mailbox = :agent_id;

-- name: join
INSERT OR IGNORE INTO members VALUES (:queue, :agent_id);

-- name: leave
DELETE FROM members WHERE queue = :queue AND agent_id = :agent_id;

-- name: members
-- The live ones, longest idle first.
SELECT agents.* FROM members JOIN agents USING (agent_id) WHERE queue = :queue AND status = 'live'
ORDER BY activity_at, number;

-- name: queues_of
SELECT queue FROM members WHERE agent_id = :agent_id;

-- name: queues
SELECT * FROM agents WHERE kind = 'queue' ORDER BY name_key;
