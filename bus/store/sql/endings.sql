-- name: end
-- The only way into a final state but for plain reading and replacement.
UPDATE messages SET status = :status, via = NULL, lease_until = NULL, ended_at = :now, note = :note,
    holder = coalesce(:reader, holder), read_at = coalesce(read_at, iif(:reader IS NULL, NULL, :now))
WHERE id IN carray(:ids) AND +({unfinished} OR {unanswered});

-- name: answered
UPDATE messages SET answered_at = coalesce(answered_at, :now) WHERE id = :id;

-- name: withdraw_stop
UPDATE messages INDEXED BY threads SET status = 'cancelled', ended_at = :now, note = 'the job was handed back'
WHERE thread = (SELECT coalesce(thread, id) FROM messages WHERE id = :job) AND reply_to = :job
    AND from_agent = 'bus' AND to_agent = :holder AND status = 'new' AND outcome IS NULL;

-- name: withdraw_start
-- An unread move on the board that told the holder to start this job.
UPDATE messages INDEXED BY replaceable SET status = 'cancelled', ended_at = :now, note = 'the job was taken back'
WHERE from_agent = 'human' AND to_agent = :holder AND status = 'new' AND latest GLOB 'bus-board *' AND reply_to = :job;

-- name: retried
UPDATE messages SET retried_as = :retry WHERE id = :id;

-- name: workplace
SELECT worktree, branch FROM children WHERE job = :job AND worktree IS NOT NULL;

-- name: is_child_job
SELECT 1 FROM children WHERE job = :job;

-- name: one_from_each_sender
SELECT min(id) FROM messages INDEXED BY jobs
WHERE kind = 'delegate' AND status = 'new' AND to_agent = :queue GROUP BY from_agent;
