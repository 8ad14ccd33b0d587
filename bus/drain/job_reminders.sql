-- name: remind
UPDATE messages SET reminded = 1 WHERE id = :id;

-- name: is_waiting
-- Since taking the job, has its holder delegated work that is unfinished, or asked a question of
-- an agent that has sent it nothing since? That must be live, unless a pool will park the job.
SELECT 1 FROM messages AS own INDEXED BY sent
WHERE from_agent = :holder AND id > :job AND ts >= :since AND (
    kind = 'delegate' AND {unfinished}
    OR kind = 'request' AND ({unfinished} OR {unanswered})
        AND ((SELECT status FROM agents WHERE agent_id = own.to_agent) = 'live'
            OR (SELECT pool FROM children WHERE job = :job AND agent_id = :holder) IS NOT NULL)
        AND NOT EXISTS (SELECT 1 FROM messages INDEXED BY received
                        WHERE to_agent = :holder AND id > own.id AND from_agent = own.to_agent))
LIMIT 1;
