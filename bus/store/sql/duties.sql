-- name: is_waiting
-- Since taking the job, has its holder asked or delegated something that is still open?
SELECT 1 FROM messages INDEXED BY sent
WHERE from_agent = :holder AND id > :job AND (kind = 'request' OR kind = 'delegate')
    AND (status = 'new' OR status = 'claimed' OR kind = 'request' AND status = 'done' AND answered_at IS NULL)
LIMIT 1;
