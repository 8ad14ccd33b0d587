-- name: prune
DELETE FROM monitors WHERE looked_at < :cutoff;
