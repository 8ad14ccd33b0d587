-- name: heard
INSERT INTO machines (name, life, heard_at) VALUES (:machine, :life, :heard_at)
ON CONFLICT DO UPDATE SET heard_at = :heard_at, forgotten_at = iif(:heard_at > forgotten_at, NULL, forgotten_at);

-- name: freshen_roster
UPDATE agents SET last_seen = :heard_at WHERE kind = 'remote' AND status = 'live' AND agent_id GLOB '*@' || :machine;

-- name: roster
-- This machine's live agents, once for each of their groups.
SELECT name, substr(queue, 7) FROM agents LEFT JOIN members USING (agent_id)
WHERE status = 'live' AND kind IN ('session', 'script') ORDER BY number, queue LIMIT :limit;

-- name: confirm
DELETE FROM frames WHERE machine = :machine AND number <= :number;
UPDATE machines SET confirmed = :number, confirmed_crc = :crc WHERE name = :machine;
