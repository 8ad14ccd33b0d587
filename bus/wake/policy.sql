-- name: lapsed
-- Deliveries to this agent that have gone too long unconfirmed.
SELECT id FROM messages INDEXED BY held
WHERE holder = :agent_id AND status = 'claimed' AND via IN ('printing', 'hook', 'shell')
    AND (lease_until <= :tick OR lease_until NOTNULL AND lease_from > :tick + 60000) AND lane IN carray(:lanes);

-- name: returning
-- Of the given messages, those that recovery would put back for this agent or its queues.
SELECT id, to_agent FROM messages WHERE id IN carray(:ids) AND +status = 'claimed' AND (
    +to_agent IN (SELECT queue FROM members WHERE agent_id = :agent_id)
    OR +to_agent = :agent_id AND via = 'lease' AND lane IN carray(:lanes));

-- name: own_jobs
SELECT id FROM messages WHERE id IN carray(:ids) AND +kind = 'delegate' AND +from_agent = :agent_id;

-- name: held_ids
SELECT id FROM messages WHERE holder = :agent_id AND status = 'claimed';
