-- name: stream_ids
SELECT id FROM streams;
