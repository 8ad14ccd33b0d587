-- name: last_id
SELECT coalesce(max(id), 0) FROM messages;

-- name: replies
SELECT * FROM mail WHERE id IN (
    SELECT id FROM messages INDEXED BY threads
    WHERE thread = (SELECT coalesce(thread, id) FROM messages WHERE id = :id) AND id > :id AND reply_to = :id)
ORDER BY id;

-- name: in_status
-- A mailbox's latest messages in one state.
SELECT id FROM messages INDEXED BY received WHERE to_agent = :mailbox AND status = :status
ORDER BY id DESC LIMIT :limit;

-- name: open
-- Requests that the agent has read but not answered, and jobs that it holds.
SELECT id FROM messages INDEXED BY unanswered
WHERE to_agent = :agent_id AND {unanswered}
UNION ALL
SELECT id FROM messages INDEXED BY held
WHERE holder = :agent_id AND status = 'claimed' AND via != 'parked' AND via != 'assigned'
    AND (kind = 'delegate' OR kind = 'request')
ORDER BY 1 LIMIT :limit;

-- name: jobs
-- The latest jobs in one state. With :back, those that are held back.
SELECT id FROM messages INDEXED BY jobs
WHERE kind = 'delegate' AND status = :status AND (via IS 'waiting' OR via IS 'withheld') = :back
    AND (:queue IS NULL OR to_agent = :queue) AND coalesce(ended_at, :since) >= :since
ORDER BY id DESC LIMIT :limit;

-- name: retried
-- Those of the jobs that a later one has taken the place of.
SELECT id FROM messages WHERE id IN carray(:ids) AND retried_as IS NOT NULL;

-- name: retried_in_queues
SELECT to_agent, status, count(*) FROM messages INDEXED BY retried WHERE retried_as IS NOT NULL GROUP BY 1, 2;

-- name: totals
SELECT sum(report ->> 'seconds'), sum(report ->> 'tokens'), sum(report ->> 'cost_usd')
FROM messages WHERE id IN carray(:ids) AND report IS NOT NULL;

-- name: lengths
SELECT id, octet_length(body) FROM messages WHERE id IN carray(:ids) ORDER BY id;

-- name: held_back
SELECT to_agent, count(*) FROM messages INDEXED BY held
WHERE holder = 'bus' AND status = 'claimed' AND via != 'checking' GROUP BY 1;

-- name: not_running
SELECT id FROM messages INDEXED BY held
WHERE holder = iif(:via = 'parked', 'human', 'bus') AND status = 'claimed' AND via = :via
    AND kind = 'delegate' AND (:queue IS NULL OR to_agent = :queue) AND {in_projects};

-- name: in_queue
-- A queue's jobs in one state, apart from those that were retried or replaced.
SELECT id FROM messages INDEXED BY jobs
WHERE kind = 'delegate' AND status = :status AND to_agent = :queue AND retried_as IS NULL
    AND coalesce(ended_at, :since) >= :since AND NOT (status = 'cancelled' AND note LIKE 'replaced %')
    AND {in_projects};

-- name: count_unfinished
SELECT count(*) FROM (
    SELECT 1 FROM messages INDEXED BY jobs
    WHERE kind = 'delegate' AND status IN ('new', 'claimed') AND to_agent = :queue AND {in_projects} LIMIT :most);

-- name: unfinished_elsewhere
SELECT project, id FROM messages INDEXED BY jobs
WHERE kind = 'delegate' AND status IN ('new', 'claimed') AND to_agent = :queue AND project NOT IN ('', :project)
ORDER BY id;

-- name: unread_work
SELECT id FROM messages INDEXED BY waiting
WHERE to_agent = :agent_id AND status = 'new' AND (kind = 'request' OR kind = 'delegate') ORDER BY id LIMIT :limit;

-- name: outcome
SELECT id FROM messages WHERE reply_to = :job AND outcome IS NOT NULL;

-- name: last_before
SELECT coalesce((SELECT id - 1 FROM messages WHERE ts >= :time ORDER BY id LIMIT 1), (SELECT max(id) FROM messages), 0);

-- name: rejected
-- Those of the jobs that the person has rejected or denied, by their status.
SELECT status, count(*) FROM messages
WHERE id IN carray(:ids) AND retried_as IS NULL AND report -> 'rejected' IS NOT NULL GROUP BY 1;
