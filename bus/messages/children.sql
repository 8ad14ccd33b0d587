-- name: add
INSERT INTO children (job, agent_id, parent, depth) VALUES (:job, :agent_id, :parent, :depth);

-- name: set_window
UPDATE children SET window = :window WHERE job = :job;

-- name: set_worktree
UPDATE children SET worktree = :worktree, branch = :branch WHERE job = :job;

-- name: of_jobs
SELECT * FROM children WHERE job IN carray(:ids);

-- name: of_agent
SELECT * FROM children WHERE agent_id = :agent_id ORDER BY job DESC LIMIT 1;

-- name: unfinished_jobs
SELECT id FROM children JOIN messages ON id = job WHERE agent_id = :agent_id AND +{unfinished};

-- name: count_live
SELECT count(DISTINCT agent_id) FROM children JOIN agents USING (agent_id)
WHERE parent = :parent AND status = 'live';
