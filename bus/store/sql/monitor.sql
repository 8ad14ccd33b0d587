-- name: newest
-- The latest message that a mailbox has received, if it is unread.
SELECT id FROM (SELECT id, status FROM messages WHERE to_agent = :agent_id ORDER BY id DESC LIMIT 1)
WHERE status = 'new';
