-- name: unread
SELECT id, latest FROM messages INDEXED BY replaceable
WHERE from_agent = 'bus' AND status = 'new' AND latest IS NOT NULL AND latest GLOB :labels;
