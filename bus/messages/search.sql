-- name: unindexed
-- The first id that the index does not cover.
SELECT coalesce((SELECT (rowid + 1) * 8 FROM search ORDER BY rowid DESC LIMIT 1), 0);

-- name: backlog
SELECT count(*) FROM (SELECT 1 FROM messages WHERE id >= :start LIMIT :limit);

-- name: texts
-- The newest block is left out, since it may gain messages. A body over :longest is not read.
SELECT id / 8, iif(octet_length(body) > :longest, NULL, concat_ws(' ', subject, body))
FROM messages WHERE id >= :start AND id < (SELECT max(id) FROM messages) / 8 * 8 ORDER BY id;

-- name: add
INSERT INTO search (rowid, words) VALUES (:block, :words);

-- name: drop_emptied
DELETE FROM search WHERE rowid IN (
    SELECT value / 8 FROM carray(:ids)
    WHERE NOT EXISTS (SELECT 1 FROM messages WHERE id BETWEEN value / 8 * 8 AND value / 8 * 8 + 7));

-- name: candidates
SELECT id FROM search CROSS JOIN messages ON id BETWEEN search.rowid * 8 AND search.rowid * 8 + 7
WHERE search MATCH :trigrams AND search.rowid BETWEEN :after / 8 AND :before / 8 AND {conditions}
ORDER BY search.rowid {order} LIMIT :limit + 8;
