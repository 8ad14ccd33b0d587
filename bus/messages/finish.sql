-- name: answered
UPDATE messages SET answered_at = coalesce(answered_at, :now) WHERE id = :id;

-- name: labelled
SELECT id FROM messages INDEXED BY replaceable
WHERE from_agent = :sender AND to_agent = :recipient AND latest = :latest AND status = 'new'
    AND (to_agent NOT GLOB 'queue:*' OR coalesce(project, :project) = :project)
UNION ALL
SELECT id FROM messages INDEXED BY replaceable_while_waiting
WHERE from_agent = :sender AND to_agent = :recipient AND latest = :latest AND via = 'waiting'
    AND (to_agent NOT GLOB 'queue:*' OR coalesce(project, :project) = :project);

-- name: stop_notices
-- Unread notices from bus to the holder about this job.
SELECT id FROM messages INDEXED BY threads
WHERE thread = (SELECT coalesce(thread, id) FROM messages WHERE id = :job) AND reply_to = :job
    AND from_agent = 'bus' AND to_agent = :holder AND status = 'new' AND outcome IS NULL;

-- name: start_notices
-- Unread moves on the board that told the holder to start this job.
SELECT id FROM messages INDEXED BY replaceable
WHERE from_agent = 'human' AND to_agent = :holder AND status = 'new' AND latest GLOB 'bus-board *' AND reply_to = :job;

-- name: one_from_each_sender
SELECT min(id) FROM messages WHERE id IN carray(:ids) AND +status = 'new' GROUP BY from_agent;
