-- name: streams
SELECT * FROM streams ORDER BY id;

-- name: stream_ids
SELECT id FROM streams;

-- name: stream
SELECT * FROM streams WHERE id = :id;

-- name: add_stream
INSERT INTO streams (name, owner, recipients, urgency, source, pid, started_at)
VALUES (:name, :owner, :recipients, :urgency, :source, :pid, :now);

-- name: copy_stream
INSERT INTO streams
VALUES (:id, :name, :owner, :recipients, :urgency, :source, :pid, :started_at, :events, :stopped_by);

-- name: count_events
UPDATE streams SET events = events + :events WHERE id = :id;

-- name: ask_to_stop
UPDATE streams SET stopped_by = :agent_id WHERE id = :id;

-- name: remove_stream
DELETE FROM streams WHERE id = :id;

-- name: unread_events
-- The latest unread mail from streams and monitors.
SELECT id FROM messages INDEXED BY waiting
WHERE to_agent = :agent_id AND status = 'new' AND (from_agent GLOB 'watch:*' OR from_agent GLOB 'monitor:*')
ORDER BY id DESC LIMIT :limit;
