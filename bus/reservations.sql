-- name: all
SELECT pattern, agent_id, name AS holder, ts, expires_at, warned FROM reservations JOIN agents USING (agent_id)
WHERE expires_at IS NULL OR expires_at > :now ORDER BY pattern;

-- name: expire
DELETE FROM reservations WHERE expires_at <= :now;

-- name: add
INSERT INTO reservations (pattern, agent_id, ts, expires_at) VALUES (:pattern, :agent_id, :now, :expires_at)
ON CONFLICT DO UPDATE SET expires_at = :expires_at;

-- name: remove
DELETE FROM reservations WHERE pattern = :pattern AND agent_id = :agent_id;

-- name: remove_all
DELETE FROM reservations WHERE agent_id = :agent_id;

-- name: warn
UPDATE reservations SET warned = warned || :warned || '?' || char(10) WHERE pattern = :pattern AND agent_id = :agent_id;

-- name: heard
UPDATE reservations SET warned = replace(warned, :agent_id || '?', :agent_id) WHERE instr(warned, :agent_id || '?');
