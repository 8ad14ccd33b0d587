-- name: add
INSERT OR IGNORE INTO prerequisites SELECT value, :job FROM carray(:needs);

-- name: of
SELECT needs FROM prerequisites WHERE job = :job ORDER BY needs;

-- name: forget
DELETE FROM prerequisites WHERE job IN carray(:ids);

-- name: meet
DELETE FROM prerequisites WHERE needs IN carray(:ids) RETURNING job;

-- name: ready
SELECT value FROM carray(:ids) WHERE NOT EXISTS (SELECT 1 FROM prerequisites WHERE job = value);

-- name: needed
SELECT DISTINCT needs FROM prerequisites WHERE needs IN carray(:ids) ORDER BY needs;

-- name: all_after
WITH RECURSIVE later (id) AS (
    SELECT job FROM prerequisites WHERE needs IN carray(:ids)
    UNION
    SELECT job FROM later CROSS JOIN prerequisites ON needs = id)
SELECT id FROM later ORDER BY id;

-- name: blame
UPDATE messages SET failed_with = :cause, note = :why WHERE id IN carray(:ids);

-- name: failed_with
-- A job's id is always higher than those of the jobs that it comes after.
SELECT id FROM messages INDEXED BY failed_together WHERE failed_with = :cause AND retried_as IS NULL ORDER BY id;
