-- name: origin
-- When the database was made (0 if by 0.1.0), and the highest id that it has given a message.
SELECT started_at, coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'messages'), 0)
FROM agents WHERE agent_id = 'bus';
