-- name: overdue
-- Claims whose lease has lapsed, or was taken before a reboot, and unread mail past its time.
-- Unconfirmed deliveries are left to their agent's own hook, which can read the transcript.
-- A job whose child has reported comes with its holder, and is overdue only if nobody attends to it.
SELECT id, holder FROM messages INDEXED BY checking WHERE via = 'checking'
UNION ALL
SELECT id, NULL FROM messages WHERE lease_until <= :tick AND (via = 'lease' OR via = 'held' OR deadline <= :tick)
UNION ALL
SELECT id, NULL FROM messages WHERE lease_until > :tick + 60000 AND lease_from > :tick + 60000 AND (via = 'lease' OR via = 'held')
UNION ALL
SELECT id, NULL FROM messages INDEXED BY expiring WHERE status = 'new' AND expires_at <= :now
LIMIT :limit;

-- name: holders
-- Agents that hold anything, found by skipping through the index, and children yet to start work.
WITH RECURSIVE holders (id) AS (
    SELECT min(holder) FROM messages INDEXED BY held WHERE status = 'claimed'
    UNION ALL
    SELECT (SELECT min(holder) FROM messages INDEXED BY held WHERE status = 'claimed' AND holder > holders.id)
    FROM holders WHERE id IS NOT NULL)
SELECT agent_id, pid, process FROM holders JOIN agents ON agent_id = id WHERE process IS NOT NULL AND NOT awaits_brief
UNION ALL
SELECT agent_id, pid, process FROM agents INDEXED BY starting WHERE status = 'live' AND awaits_brief;

-- name: running
SELECT agent_id, pid, process FROM agents WHERE status = 'live' AND process IS NOT NULL;

-- name: exited_with_mail
SELECT agent_id FROM agents CROSS JOIN tallies ON mailbox = agent_id AND tallies.status = 'new'
WHERE agents.status = 'dead' AND kind = 'session' AND total > 0 ORDER BY name_key;

-- name: release
DELETE FROM reservations WHERE agent_id = :agent_id;

-- name: oldest
-- The next stretch of history, and which of it may go.
SELECT id, ts, ended_at <= :cutoff AND NOT {unanswered}
    AND NOT EXISTS (SELECT 1 FROM crossings WHERE message = id AND told IS NOT NULL)
FROM messages WHERE id > :after ORDER BY id LIMIT :limit;

-- name: prune
DELETE FROM messages WHERE id IN carray(:ids);

-- name: prune_agents
DELETE FROM agents WHERE status = 'dead' AND last_seen <= :cutoff
    AND NOT EXISTS (SELECT 1 FROM messages WHERE to_agent = agent_id)
    AND NOT EXISTS (SELECT 1 FROM messages WHERE from_agent = agent_id)
RETURNING agent_id;

-- name: prune_tallies
DELETE FROM tallies WHERE total = 0;

-- name: started_by_moves
SELECT id FROM messages INDEXED BY waiting WHERE to_agent = :agent_id AND status = 'new' AND latest = 'bus-board ' || id;

-- name: unread_moves
SELECT id FROM messages INDEXED BY replaceable
WHERE from_agent = 'human' AND to_agent = :agent_id AND status = 'new' AND latest GLOB 'bus-board *';
