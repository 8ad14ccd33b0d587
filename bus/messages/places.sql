-- name: add_pool
INSERT INTO pools (most, ts) VALUES (:most, :now);

-- name: prune
DELETE FROM pools WHERE ts < :before AND id NOT IN (SELECT pool FROM children WHERE pool IS NOT NULL);

-- name: is_free
SELECT coalesce((SELECT most FROM pools WHERE id = :pool), 1) > count(*)
FROM agents INDEXED BY agents_by_pid CROSS JOIN children USING (agent_id) CROSS JOIN messages ON id = job
WHERE agents.status = 'live' AND pool = :pool AND (place = 'taken' OR place = :also)
    AND messages.status = 'claimed' AND holder = agent_id;

-- name: join
UPDATE children SET pool = :pool, place = coalesce(place, 'taken') WHERE job = :job;

-- name: set
UPDATE children SET place = :place WHERE job = :job AND place != :place
RETURNING (SELECT to_agent FROM messages WHERE id = :job);

-- name: pool_if_waiting
SELECT pool FROM children WHERE job = :job AND place != 'taken';

-- name: note_unanswered
UPDATE pools SET is_unanswered = 1 WHERE id = (SELECT pool FROM children WHERE job = :job);

-- name: is_unanswered
SELECT is_unanswered FROM pools WHERE id = (SELECT pool FROM children WHERE job = :job);

-- name: note_answer
UPDATE pools SET is_unanswered = 0 WHERE is_unanswered;
