-- name: marked
SELECT id, origin, project FROM messages
WHERE id IN carray(:ids) AND +to_agent = :mailbox AND +status = 'new' AND origin IS NOT NULL;

-- name: all_marked
SELECT id, origin, project FROM messages INDEXED BY waiting WHERE to_agent = :mailbox AND status = 'new' AND origin IS NOT NULL;

-- name: origins
SELECT id, origin FROM messages WHERE id IN carray(:ids) AND origin IS NOT NULL;

-- name: waiting
SELECT id FROM messages INDEXED BY held WHERE holder = 'bus' AND status = 'claimed' AND via = 'withheld'
ORDER BY id LIMIT :limit;

-- name: same_pair
SELECT id FROM messages INDEXED BY held WHERE holder = 'bus' AND status = 'claimed' AND via = 'withheld'
    AND (+origin, +to_agent) = (SELECT origin, to_agent FROM messages WHERE id = :id)
    AND project IS (SELECT project FROM messages WHERE id = :id);

-- name: unmark
UPDATE messages SET origin = NULL WHERE id IN carray(:ids);
