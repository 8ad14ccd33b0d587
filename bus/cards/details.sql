-- name: sent_meanwhile
SELECT sent.id FROM messages AS job CROSS JOIN messages AS sent INDEXED BY sent
WHERE job.id = :id AND sent.from_agent = :worker AND sent.id > :id AND sent.kind = 'delegate'
    AND sent.retried_as IS NULL AND sent.ts BETWEEN job.claimed_at AND coalesce(job.ended_at, sent.ts)
ORDER BY sent.id LIMIT :limit;
