-- name: last_told
-- The recipient of the latest move of a job.
SELECT to_agent FROM messages INDEXED BY threads
WHERE thread = :thread AND kind = 'notify' AND latest = :label ORDER BY id DESC LIMIT 1;

-- name: by_key
-- Who has the card with this key now.
SELECT to_agent FROM messages INDEXED BY one_per_key WHERE from_agent = 'human' AND key = :key AND kind = 'delegate';

-- name: unseen
-- The moves of one card that an agent has not provably seen, any of which could yet reach it.
SELECT id FROM messages WHERE kind = 'notify' AND id IN (
    SELECT id FROM messages INDEXED BY replaceable
    WHERE from_agent = 'human' AND to_agent = :agent_id AND status = 'new' AND latest = :label
    UNION ALL
    SELECT id FROM messages INDEXED BY held
    WHERE holder = :agent_id AND status = 'claimed' AND via IN ('printing', 'hook', 'shell')
        AND from_agent = 'human' AND latest = :label);
