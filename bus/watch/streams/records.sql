-- name: add_stream
INSERT INTO streams (name, owner, recipients, urgency, source, pid, started_at)
VALUES (:name, :owner, :recipients, :urgency, :source, :pid, :now)
RETURNING *;
