-- name: retried
UPDATE messages SET retried_as = :retry WHERE id = :id;

-- name: inherit
UPDATE messages SET parent = (SELECT parent FROM messages WHERE id = :id) WHERE id = :retry;
