-- name: open
-- The first unfinished jobs in one state that come after others.
SELECT id FROM messages INDEXED BY jobs
WHERE kind = 'delegate' AND status = :status AND after_ids IS NOT NULL ORDER BY id LIMIT :limit;

-- name: ended
-- The same, for the last of the latest :window jobs that ended in one state.
SELECT id FROM (
    SELECT id, after_ids, retried_as FROM messages INDEXED BY jobs
    WHERE kind = 'delegate' AND status = :status ORDER BY id DESC LIMIT :window)
WHERE after_ids IS NOT NULL AND retried_as IS NULL ORDER BY id DESC LIMIT :limit;
