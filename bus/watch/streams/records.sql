-- name: streams
SELECT * FROM streams ORDER BY id;

-- name: stream
SELECT * FROM streams WHERE id = :id;

-- name: add_stream
INSERT INTO streams (name, owner, recipients, urgency, source, pid, started_at)
VALUES (:name, :owner, :recipients, :urgency, :source, :pid, :now);

-- name: copy_stream
INSERT INTO streams
VALUES (:id, :name, :owner, :recipients, :urgency, :source, :pid, :started_at, :events, :stopped_by);

-- name: remove_stream
DELETE FROM streams WHERE id = :id;
