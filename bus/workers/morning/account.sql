-- name: jobs
-- The last tries of the jobs whose queues land on the branch, and of others that have landed there.
SELECT id, (SELECT key FROM planned WHERE job = id), coalesce(subject, substr(body, 1, 200)), status, via,
       note, failed_with, ended_at, json_remove(report, '$.check', '$.replies', '$.reviews')
FROM messages INDEXED BY jobs
WHERE kind = 'delegate' AND retried_as IS NULL AND coalesce(project, '') IN (:project, '')
    AND (to_agent IN (SELECT value FROM json_each(:queues)) OR report ->> 'into' = :branch)
ORDER BY id;
