-- name: last_before
SELECT coalesce(
    (SELECT id - 1 FROM messages WHERE id > :after AND ts >= :time ORDER BY id LIMIT 1),
    (SELECT max(id) FROM messages), 0);

-- name: stretch
-- The :size messages that follow the id :after, if there are so many.
SELECT id, ts, (SELECT max(ts) FROM messages WHERE id > :after AND id <= last.id)
FROM (SELECT id, ts FROM messages WHERE id > :after ORDER BY id LIMIT 1 OFFSET :size - 1) AS last;

-- name: sent
SELECT ts FROM messages WHERE id = :id;
