-- name: servers
SELECT DISTINCT tmux FROM agents WHERE status = 'live' AND tmux IS NOT NULL;

-- name: preview
SELECT from_name, coalesce(subject, body) FROM mail WHERE id = :id;
