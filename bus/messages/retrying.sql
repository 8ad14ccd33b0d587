-- name: retried
UPDATE messages SET retried_as = :retry WHERE id = :id;
