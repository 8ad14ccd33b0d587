-- name: unread
-- Unread notices whose key starts with :key.
SELECT (SELECT name FROM agents WHERE agent_id = to_agent), body FROM messages
WHERE from_agent = :sender AND status = 'new' AND instr(key, :key) = 1 ORDER BY id;
