-- name: forget
UPDATE machines SET forgotten_at = :now WHERE name = :machine;

-- name: unlink
DELETE FROM frames WHERE machine = :machine;
DELETE FROM crossings WHERE machine = :machine;

-- name: begin_epoch
UPDATE machines SET packed = :number, confirmed = :number, landed = :number,
    confirmed_crc = 0, landed_crc = 0, partial = x''
WHERE name = :machine;

-- name: erase
DELETE FROM machines WHERE name = :machine;

-- name: clear_roster
DELETE FROM members WHERE queue GLOB '*@' || :machine;
UPDATE agents SET status = 'dead' WHERE kind = 'remote' AND status = 'live' AND agent_id GLOB '*@' || :machine;

-- name: unsent
-- Mail for the machine that is not yet in a packet.
SELECT id FROM agents CROSS JOIN messages INDEXED BY waiting ON to_agent = agent_id
WHERE agents.kind IN ('remote', 'queue') AND agent_id GLOB '*@' || :machine
    AND messages.status = 'new' AND id > (SELECT scanned FROM link);

-- name: awaited
-- What was sent to the machine and has not been seen to end.
SELECT message FROM crossings INDEXED BY watched WHERE told IS NOT NULL AND machine = :machine AND origin IS NULL;

-- name: open
-- Those that are open, each with its sender, and whether it is a request or a direct job.
SELECT id, from_agent, kind = 'request' OR (kind = 'delegate' AND to_agent NOT GLOB 'queue:*')
FROM messages WHERE id IN carray(:ids) AND (+{unfinished} OR +{unanswered}) ORDER BY id;

-- name: open_arrivals
-- What came from the machine and has not been seen to end, apart from the answers that were asked for.
SELECT message FROM crossings INDEXED BY watched CROSS JOIN messages ON id = message
WHERE told IS NOT NULL AND machine = :machine AND crossings.origin IS NOT NULL AND kind != 'reply';
