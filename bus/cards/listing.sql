-- name: among
-- Stands for {among} below. A job is its worker's. One that has none is its queue's and its sender's.
-- It is in the project that it was sent from and, unless that was to a queue, in those of its two ends.
(:among IS NULL OR CASE
    WHEN to_agent NOT GLOB 'queue:*' AND to_agent != 'bus' THEN to_agent IN (SELECT value FROM json_each(:among))
    WHEN status != 'new' AND holder NOT IN ('human', 'bus') THEN holder IN (SELECT value FROM json_each(:among))
    ELSE to_agent IN (SELECT value FROM json_each(:among)) OR from_agent IN (SELECT value FROM json_each(:among))
END) AND (:endings IS NULL
    OR EXISTS (SELECT 1 FROM json_each(:endings) WHERE substr(project, -length(value)) = value)
    OR (NOT (to_agent GLOB 'queue:*' AND ifnull(project, '') != '')
        AND EXISTS (SELECT 1 FROM json_each(:members) WHERE value IN (from_agent, to_agent, holder))));

-- name: waiting
-- The unread jobs that will be taken first.
SELECT id FROM messages INDEXED BY jobs WHERE kind = 'delegate' AND status = 'new' AND {among}
ORDER BY priority DESC, id LIMIT :limit;

-- name: started
-- Unread jobs that a move has offered.
SELECT id FROM messages INDEXED BY replaceable
WHERE status = 'new' AND latest IS NOT NULL AND latest = 'bus-board ' || id AND {among};

-- name: claimed
-- The latest jobs that are parked, or else in progress.
SELECT id FROM messages INDEXED BY jobs
WHERE kind = 'delegate' AND status = 'claimed' AND holder != 'bus' AND (via = 'parked') = :parked AND {among}
ORDER BY id DESC LIMIT :limit;

-- name: held_back
-- The first jobs that wait for others, or for approval.
SELECT id FROM messages INDEXED BY jobs
WHERE kind = 'delegate' AND status = 'claimed' AND holder = 'bus' AND {among}
ORDER BY id LIMIT :limit;

-- name: ended
-- The last to end, of the latest :window jobs in one state. No index orders them by their end.
-- Jobs that failed with another come last, and each brings that cause along.
SELECT id, failed_with FROM messages WHERE id IN (
    SELECT id FROM messages INDEXED BY jobs WHERE kind = 'delegate' AND status = :status ORDER BY id DESC LIMIT :window)
    AND retried_as IS NULL AND {among}
ORDER BY failed_with IS NOT NULL, ended_at DESC, id DESC LIMIT :limit;

-- name: failed
-- The failed jobs that a retry could offer again.
SELECT id FROM messages INDEXED BY jobs
WHERE kind = 'delegate' AND status = 'failed' AND retried_as IS NULL AND failed_with IS NULL
    AND report -> 'rejected' IS NULL
    AND (to_agent GLOB 'queue:*' OR (
        id NOT IN (SELECT job FROM children)
        AND EXISTS (SELECT 1 FROM agents WHERE agent_id = to_agent AND status = 'live' AND kind != 'system')))
    AND {among}
ORDER BY id DESC LIMIT :limit;

-- name: is_being_worked
SELECT 1 FROM messages INDEXED BY jobs
WHERE kind = 'delegate' AND status = 'claimed' AND to_agent = :queue AND via = 'lease' LIMIT 1;

-- name: projects
SELECT DISTINCT project FROM messages INDEXED BY jobs WHERE kind = 'delegate' AND project != '';

-- name: counts
-- How many jobs each column has. It sorts them as `_place_of` does.
SELECT CASE
    WHEN status = 'done' THEN 'completed'
    WHEN status = 'new' THEN iif(latest IS 'bus-board ' || id AND to_agent NOT GLOB 'queue:*', 'in_progress', 'pending')
    WHEN status = 'claimed' THEN iif(via = 'parked' OR holder = 'bus', 'pending', 'in_progress')
    ELSE 'cancelled' END, count(*)
FROM messages INDEXED BY jobs WHERE kind = 'delegate' AND retried_as IS NULL AND {among} GROUP BY 1;

-- name: is_started
SELECT 1 FROM messages WHERE id = :id AND status = 'new' AND latest = 'bus-board ' || id;

-- name: progress
-- The start of the last thing that a job's worker has said about it.
SELECT substr(body, 1, 1000) FROM messages INDEXED BY threads
WHERE thread = :thread AND id > :id AND reply_to = :id AND from_agent = :worker AND kind != 'delegate'
ORDER BY id DESC LIMIT 1;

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
