-- name: streams
SELECT * FROM streams ORDER BY id;

-- name: stream
SELECT * FROM streams WHERE id = :id;

-- name: copy_stream
INSERT INTO streams
VALUES (:id, :name, :owner, :recipients, :urgency, :source, :pid, :started_at, :events, :stopped_by);

-- name: remove_stream
DELETE FROM streams WHERE id = :id;

-- name: ask_to_stop
UPDATE streams SET stopped_by = :agent_id WHERE id = :id;
