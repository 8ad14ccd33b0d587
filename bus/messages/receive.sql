-- name: waiting
-- The first unread messages of a mailbox in the given lanes, with their sizes.
-- A job that came after others is given room for their outcomes.
SELECT id, octet_length(body) + iif(after_ids IS NULL, 0, 3000) FROM messages INDEXED BY waiting
WHERE to_agent = :mailbox AND status = 'new' AND lane IN carray(:lanes)
    AND (expires_at IS NULL OR expires_at > :now) AND {in_projects}
ORDER BY priority DESC, id LIMIT :limit;

-- name: unconfirmed
SELECT * FROM mail WHERE id IN (
    SELECT id FROM messages WHERE holder = :holder AND status = 'claimed' AND via IN ('printing', 'hook', 'shell'))
ORDER BY id;

-- name: assigned
SELECT id FROM messages WHERE holder = :holder AND status = 'claimed' AND via = 'assigned';

-- name: held
SELECT * FROM mail WHERE id IN (SELECT id FROM messages WHERE holder = :holder AND status = 'claimed')
ORDER BY id;

-- name: a_held_job
SELECT id FROM messages INDEXED BY held WHERE holder = :holder AND status = 'claimed' AND kind = 'delegate' LIMIT 1;

-- name: count_awaited
SELECT count(*) FROM messages INDEXED BY waiting
WHERE to_agent = :agent_id AND status = 'new' AND (kind = 'request' OR kind = 'delegate');

-- name: newest
-- The latest message that a mailbox has received, if it is unread.
SELECT id FROM (SELECT id, status FROM messages WHERE to_agent = :agent_id ORDER BY id DESC LIMIT 1)
WHERE status = 'new';
