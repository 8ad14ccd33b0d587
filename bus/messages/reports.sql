-- name: of
SELECT report FROM messages WHERE id = :id;

-- name: set
UPDATE messages SET report = :report WHERE id = :id;

-- name: spent
WITH RECURSIVE tries (job, id) AS (
    SELECT value, value FROM carray(:ids)
    UNION
    SELECT job, earlier.id FROM tries CROSS JOIN messages AS earlier INDEXED BY retried
    WHERE earlier.retried_as = tries.id)
SELECT job, sum(report ->> 'seconds'), sum(report ->> 'tokens'), sum(report ->> 'cost_usd')
FROM tries CROSS JOIN messages USING (id) WHERE report IS NOT NULL GROUP BY job;
