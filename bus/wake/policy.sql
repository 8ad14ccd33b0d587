-- name: lapsed
-- Deliveries to this agent that have gone too long without evidence.
SELECT id FROM messages INDEXED BY held
WHERE holder = :agent_id AND status = 'claimed' AND via IN ('printing', 'hook', 'shell')
    AND (lease_until <= :tick OR lease_until NOTNULL AND lease_from > :tick + 60000) AND lane IN carray(:lanes);

-- name: unsettled
-- Of the given messages, those whose settling would bring mail to this agent or its queues.
SELECT id, to_agent FROM messages WHERE id IN carray(:ids) AND (
    +status = 'claimed' AND to_agent IN (SELECT queue FROM members WHERE agent_id = :agent_id)
    OR +status = 'claimed' AND +to_agent = :agent_id AND via = 'lease' AND lane IN carray(:lanes)
    OR +kind = 'delegate' AND +from_agent = :agent_id
        AND (+status = 'new' OR deliveries >= tries OR to_agent NOT LIKE 'queue:%' AND via != 'lease'));

-- name: unattended
-- A job in progress that no person is behind: a queue's, or a child's brief.
SELECT id FROM messages INDEXED BY held WHERE holder = :agent_id AND status = 'claimed' AND via = 'held'
    AND (to_agent LIKE 'queue:%' OR id IN (SELECT job FROM children WHERE job = id));

-- name: held_ids
SELECT id FROM messages WHERE holder = :agent_id AND status = 'claimed';
