-- name: connection
UPDATE link SET server = :server, trouble = :trouble,
    connected_at = iif(:trouble IS NULL, :now, connected_at);
