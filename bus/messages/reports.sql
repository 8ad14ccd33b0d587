-- name: of
SELECT report FROM messages WHERE id = :id;

-- name: set
UPDATE messages SET report = :report WHERE id = :id;
