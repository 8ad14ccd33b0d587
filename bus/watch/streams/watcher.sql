-- name: count_events
UPDATE streams SET events = events + :events WHERE id = :id;
