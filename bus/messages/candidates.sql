-- name: add
INSERT OR REPLACE INTO candidates VALUES (:job, :line, 'queued', :now);

-- name: remove
DELETE FROM candidates WHERE job = :job
RETURNING line, coalesce((SELECT agent_id FROM children WHERE job = :job), 'bus');

-- name: set
UPDATE candidates SET state = :state WHERE job = :job
RETURNING line, coalesce((SELECT agent_id FROM children WHERE job = :job), 'bus');

-- name: of
SELECT * FROM candidates WHERE job = :job;

-- name: in_line
SELECT job FROM messages INDEXED BY checking CROSS JOIN candidates ON job = id
WHERE via = 'checking' AND line = :line AND state IN ('queued', 'checking', 'landing')
ORDER BY candidates.ts, job;

-- name: waiting
SELECT candidates.* FROM messages INDEXED BY checking CROSS JOIN candidates ON job = id
WHERE via = 'checking' AND state = 'waiting' ORDER BY job;
