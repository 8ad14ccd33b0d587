-- name: to_relay
-- Unread mail from one agent to the person, after the last that its monitor announced.
SELECT id FROM messages INDEXED BY sent
WHERE from_agent = :agent_id AND id > :after AND to_agent = 'human' AND status = 'new' AND lane != 0;
