-- name: add
INSERT INTO children (job, agent_id, parent, depth, done_when) VALUES (:job, :agent_id, :parent, :depth, :done_when)
ON CONFLICT DO UPDATE SET agent_id = :agent_id, parent = :parent, depth = :depth, done_when = :done_when,
    window = NULL, given_up = NULL, stop = NULL, is_capped = 0, awaits_count = 0,
    pool = NULL, place = NULL, error = NULL;

-- name: of_jobs
SELECT * FROM children WHERE job IN carray(:ids);

-- name: of_agent
SELECT * FROM children WHERE agent_id = :agent_id ORDER BY job DESC LIMIT 1;

-- name: unfinished_jobs
SELECT id FROM children CROSS JOIN messages ON id = job
WHERE agent_id = :agent_id AND +to_agent = :agent_id AND +{unfinished} AND via IS NOT 'checking';

-- name: is_submitted
SELECT 1 FROM messages INDEXED BY checking WHERE via = 'checking' AND holder = :agent_id;

-- name: count_live
SELECT count(DISTINCT agent_id) FROM agents INDEXED BY agents_by_pid CROSS JOIN children USING (agent_id)
WHERE status = 'live' AND parent = :parent AND agent_id = (SELECT to_agent FROM messages WHERE id = job);
