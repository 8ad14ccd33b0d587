-- In the first four queries, :among is null or a JSON array of mailboxes, one of which must be
-- the job's sender, recipient or holder.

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

-- name: outcome
SELECT id FROM messages WHERE reply_to = :job AND outcome IS NOT NULL;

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

-- name: last_told
-- The recipient of the latest move of a job.
SELECT to_agent FROM messages INDEXED BY threads
WHERE thread = :thread AND kind = 'notify' AND latest = :label ORDER BY id DESC LIMIT 1;

-- name: first_try
-- The job that this one is a retry of, however many times over; else itself.
WITH RECURSIVE tries (id, reply_to) AS (
    SELECT id, reply_to FROM messages WHERE id = :id
    UNION ALL
    SELECT earlier.id, earlier.reply_to FROM tries JOIN messages AS earlier
        ON earlier.id = tries.reply_to AND earlier.retried_as = tries.id AND earlier.id < tries.id)
SELECT min(id) FROM tries;

-- name: park
-- The person holds it, with no lease: it stays open for its sender, and nobody is offered it.
UPDATE messages SET status = 'claimed', via = 'parked', holder = 'human', to_agent = :recipient,
    token = NULL, lease_until = NULL, deadline = NULL, note = :note
WHERE id = :id;

-- name: offer
-- Unread again, with all of its tries, and labelled as a move.
UPDATE messages SET status = 'new', via = NULL, holder = NULL, to_agent = :recipient, lane = :lane,
    priority = :priority, deliveries = 0, expires_at = NULL, read_at = NULL, note = NULL,
    latest = 'bus-board ' || id
WHERE id = :id;

-- name: withdraw
-- The moves of one card that an agent has not provably seen, any of which could yet reach it.
UPDATE messages SET status = 'cancelled', via = NULL, lease_until = NULL, ended_at = :now,
    note = 'replaced by a later move'
WHERE kind = 'notify' AND id IN (
    SELECT id FROM messages INDEXED BY replaceable
    WHERE from_agent = 'human' AND to_agent = :agent_id AND status = 'new' AND latest = :label
    UNION ALL
    SELECT id FROM messages INDEXED BY held
    WHERE holder = :agent_id AND status = 'claimed' AND via IN ('printing', 'hook', 'shell')
        AND from_agent = 'human' AND latest = :label)
RETURNING id;

-- name: forget_moves
-- A move is for the reader that the person saw. When that reader goes, a job that a move offered
-- it is parked again, and its other unread moves are withdrawn.
UPDATE messages INDEXED BY waiting
SET status = 'claimed', via = 'parked', holder = 'human', note = 'its agent left before reading it'
WHERE to_agent = :agent_id AND status = 'new' AND latest = 'bus-board ' || id;
UPDATE messages INDEXED BY replaceable
SET status = 'cancelled', ended_at = :now, note = 'its agent left before reading it'
WHERE from_agent = 'human' AND to_agent = :agent_id AND status = 'new' AND latest GLOB 'bus-board *';

-- name: for_person
-- What the person owes an answer to, read or not, and then their other unread mail; the latest first.
SELECT id, key FROM (
    SELECT id, kind = 'request' OR kind = 'delegate' AS is_owed FROM messages INDEXED BY waiting
    WHERE to_agent = 'human' AND status = 'new'
    UNION ALL
    SELECT id, 1 FROM messages INDEXED BY unanswered
    WHERE to_agent = 'human' AND {unanswered}
    UNION ALL
    SELECT id, 1 FROM messages INDEXED BY held
    WHERE holder = 'human' AND status = 'claimed' AND via = 'held'
    ORDER BY is_owed DESC, id DESC LIMIT :limit)
JOIN messages USING (id);

-- name: failed
-- Of the latest failed jobs, those that were neither retried nor dismissed.
SELECT id FROM (
    SELECT id, retried_as FROM messages INDEXED BY jobs WHERE kind = 'delegate' AND status = 'failed'
    ORDER BY id DESC LIMIT :window)
WHERE retried_as IS NULL AND id NOT IN dismissed LIMIT :limit;

-- name: dismiss
INSERT OR IGNORE INTO dismissed VALUES (:job);
