-- name: children
SELECT id FROM messages INDEXED BY by_parent WHERE parent = :id AND retried_as IS NULL ORDER BY id LIMIT :limit;
