-- name: add
INSERT INTO children (job, agent_id, parent, depth) VALUES (:job, :agent_id, :parent, :depth);

-- name: place
UPDATE children SET window = coalesce(:window, window), worktree = :worktree, branch = :branch WHERE job = :job;

-- name: depth
SELECT depth FROM children WHERE agent_id = :agent_id ORDER BY job DESC LIMIT 1;

-- name: live_children
SELECT count(DISTINCT agent_id) FROM children JOIN agents USING (agent_id)
WHERE parent = :parent AND status = 'live';
