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

-- name: one_from_each_sender
SELECT min(id) FROM messages INDEXED BY jobs
WHERE kind = 'delegate' AND status = 'new' AND to_agent = :queue GROUP BY from_agent;
