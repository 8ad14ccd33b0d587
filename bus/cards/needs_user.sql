-- name: for_person
-- What the person owes an answer to, read or not, oldest first; then their other unread mail, latest first.
SELECT id, key FROM (SELECT id FROM (
    SELECT id, kind = 'request' OR kind = 'delegate' AS is_owed FROM messages INDEXED BY waiting
    WHERE to_agent = 'human' AND status = 'new' AND NOT (:lists_held AND from_agent = 'bus' AND ifnull(key, '') GLOB 'held *')
    UNION ALL
    SELECT id, 1 FROM messages INDEXED BY unanswered
    WHERE to_agent = 'human' AND {unanswered}
    UNION ALL
    SELECT id, 1 FROM messages INDEXED BY held
    WHERE holder = 'human' AND status = 'claimed' AND via = 'held')
    ORDER BY is_owed DESC, iif(is_owed, id, -id) LIMIT :limit)
JOIN messages USING (id);

-- name: failed
-- The causes of the latest failed jobs, apart from those that were retried or dismissed.
SELECT DISTINCT coalesce(failed_with, id) AS cause FROM (
    SELECT id, retried_as, failed_with FROM messages INDEXED BY jobs WHERE kind = 'delegate' AND status = 'failed'
    ORDER BY id DESC LIMIT :window)
WHERE retried_as IS NULL AND cause NOT IN dismissed LIMIT :limit;

-- name: dismiss
INSERT OR IGNORE INTO dismissed VALUES (:job);
