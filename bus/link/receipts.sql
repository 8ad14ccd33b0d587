-- name: link
INSERT INTO crossings VALUES (:message, :machine, :origin, 'new');

-- name: linked
SELECT * FROM crossings WHERE message = :message AND machine = :machine;

-- name: too_late
UPDATE messages SET note = :note, read_at = coalesce(read_at, :now) WHERE id = :id;
