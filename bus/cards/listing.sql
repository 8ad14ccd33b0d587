-- name: waiting
-- The first unread jobs.
SELECT id FROM messages INDEXED BY jobs WHERE kind = 'delegate' AND status = 'new'
    AND (:among IS NULL OR from_agent IN (SELECT value FROM json_each(:among))
        OR to_agent IN (SELECT value FROM json_each(:among)))
ORDER BY id LIMIT :limit;

-- name: started
-- Unread jobs that a move has offered.
SELECT id FROM messages INDEXED BY replaceable
WHERE status = 'new' AND latest IS NOT NULL AND latest = 'bus-board ' || id
    AND (:among IS NULL OR from_agent IN (SELECT value FROM json_each(:among))
        OR to_agent IN (SELECT value FROM json_each(:among)));

-- name: claimed
-- The latest jobs that are parked, or else in progress.
SELECT id FROM messages INDEXED BY jobs
WHERE kind = 'delegate' AND status = 'claimed' AND (via = 'parked') = :parked
    AND (:among IS NULL OR from_agent IN (SELECT value FROM json_each(:among))
        OR to_agent IN (SELECT value FROM json_each(:among))
        OR holder IN (SELECT value FROM json_each(:among)))
ORDER BY id DESC LIMIT :limit;

-- name: ended
-- The last to end, of the latest :window jobs in one state. No index orders them by their end.
SELECT id FROM (
    SELECT id, ended_at, retried_as, from_agent, to_agent, holder FROM messages INDEXED BY jobs
    WHERE kind = 'delegate' AND status = :status ORDER BY id DESC LIMIT :window)
WHERE retried_as IS NULL
    AND (:among IS NULL OR from_agent IN (SELECT value FROM json_each(:among))
        OR to_agent IN (SELECT value FROM json_each(:among))
        OR holder IN (SELECT value FROM json_each(:among)))
ORDER BY ended_at DESC, id DESC LIMIT :limit;

-- name: is_started
SELECT 1 FROM messages WHERE id = :id AND status = 'new' AND latest = 'bus-board ' || id;

-- name: key
-- A move's key starts with its column; see `model.move_key`.
SELECT key FROM messages WHERE id = :id;

-- name: recent_moves
-- Labels and ids of an agent's unread moves, and of those among its latest mail; oldest first.
SELECT latest, id FROM messages INDEXED BY replaceable
WHERE from_agent = 'human' AND to_agent = :agent_id AND status = 'new' AND latest GLOB 'bus-board *'
UNION
SELECT latest, id FROM (
    SELECT latest, id, from_agent FROM messages INDEXED BY received WHERE to_agent = :agent_id
    ORDER BY id DESC LIMIT 200)
WHERE from_agent = 'human' AND latest GLOB 'bus-board *'
ORDER BY id;
