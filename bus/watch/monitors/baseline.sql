-- name: open
INSERT INTO monitors (place, looked_at) VALUES (:place, :now)
ON CONFLICT DO UPDATE SET looked_at = :now RETURNING *;

-- name: by_place
SELECT * FROM monitors WHERE place = :place;

-- name: save
UPDATE monitors SET scope = :scope, failure = :failure, failed_at = :failed_at,
    looked_at = :looked_at, first_at = :first_at, last_at = :last_at, sent_at = :sent_at
WHERE id = :id;

-- name: digests
SELECT key, digest FROM monitor_items WHERE monitor = :monitor;

-- name: put_item
INSERT OR REPLACE INTO monitor_items VALUES (:monitor, :key, :digest, :content);

-- name: remove_item
DELETE FROM monitor_items WHERE monitor = :monitor AND key = :key;

-- name: clear
DELETE FROM monitor_items WHERE monitor = :monitor;
DELETE FROM monitor_changes WHERE monitor = :monitor;

-- name: note_change
-- Run before the item is updated. A further change keeps the first one's "before".
INSERT INTO monitor_changes
SELECT :monitor, 0, :key, 1, digest, content
FROM (SELECT 1) LEFT JOIN monitor_items ON monitor = :monitor AND key = :key WHERE true
ON CONFLICT DO UPDATE SET times = times + 1;

-- name: unread
-- The monitor's message that this agent has yet to be handed, if its changes are still on file.
SELECT id, latest FROM messages INDEXED BY replaceable
WHERE from_agent = :sender AND to_agent = :recipient AND latest IS NOT NULL AND status = 'new'
    AND EXISTS (SELECT 1 FROM monitor_changes WHERE monitor = :monitor AND message = id)
ORDER BY id DESC LIMIT 1;

-- name: changes
-- The changes not yet mailed, on top of those in an unread message. SQLite takes the bare column
-- from the row that has the max(), which is the unread message's if it has this key.
SELECT c.key, sum(c.times), c.digest, i.digest, max(c.message)
FROM monitor_changes c LEFT JOIN monitor_items i USING (monitor, key)
WHERE c.monitor = :monitor AND c.message IN (0, :unread) GROUP BY c.key ORDER BY c.key;

-- name: contents
SELECT c.content, i.content FROM monitor_changes c LEFT JOIN monitor_items i USING (monitor, key)
WHERE c.monitor = :monitor AND c.message = :message AND c.key = :key;

-- name: holds_a_deletion
SELECT 1 FROM monitor_changes c LEFT JOIN monitor_items i USING (monitor, key)
WHERE c.monitor = :monitor AND c.message = 0 AND c.digest IS NOT NULL AND i.digest IS NULL LIMIT 1;

-- name: attach
-- Files the same changes under the message that now tells of them.
INSERT INTO monitor_changes
SELECT monitor, :message, key, times, digest, content FROM (
    SELECT monitor, key, sum(times) AS times, digest, content, max(message) FROM monitor_changes
    WHERE monitor = :monitor AND message IN (0, :unread) GROUP BY key);

-- name: forget_told
-- Those of the last mailing stay, as the record of whether anybody has read it.
DELETE FROM monitor_changes WHERE monitor = :monitor AND NOT EXISTS (
    SELECT 1 FROM messages WHERE id = message AND (status = 'new' OR ts = :sent_at));

-- name: last_mailing
-- The copies of the monitor's latest message.
SELECT id, to_agent, status FROM messages
WHERE id IN (SELECT message FROM monitor_changes WHERE monitor = :monitor) AND ts = :sent_at
ORDER BY id;

-- name: hold_again
-- Puts a message's changes back among those not yet mailed, as the earlier ones.
INSERT INTO monitor_changes
SELECT monitor, 0, key, times, digest, content FROM monitor_changes
WHERE monitor = :monitor AND message = :message
ON CONFLICT DO UPDATE SET times = times + excluded.times, digest = excluded.digest, content = excluded.content;
