-- name: ask_to_stop
UPDATE streams SET stopped_by = :agent_id WHERE id = :id;
