-- name: standings
-- For each message: is it open, did it succeed, and who owes it. Bodies are left unread.
SELECT id, {unfinished} OR {unanswered}, status = 'done', coalesce(holder, to_agent)
FROM messages WHERE id IN carray(:ids) ORDER BY id;

-- name: questions
-- Requests to the agent that are unread, or else unanswered and later than message :after.
SELECT id FROM messages INDEXED BY waiting
WHERE to_agent = :agent_id AND status = 'new' AND lane IN (0, 1, 2, 3, 4) AND id > :seen AND priority = 0 AND kind = 'request'
UNION ALL
SELECT id FROM messages INDEXED BY unanswered
WHERE to_agent = :agent_id AND {unanswered} AND id > :after
ORDER BY 1;
