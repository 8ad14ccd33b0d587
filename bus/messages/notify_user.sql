-- name: servers
SELECT DISTINCT tmux FROM agents WHERE status = 'live' AND tmux IS NOT NULL;
