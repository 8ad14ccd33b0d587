-- name: unread_events
-- The latest unread mail from streams and monitors.
SELECT id FROM messages INDEXED BY waiting
WHERE to_agent = :agent_id AND status = 'new' AND (from_agent GLOB 'watch:*' OR from_agent GLOB 'monitor:*')
ORDER BY id DESC LIMIT :limit;
