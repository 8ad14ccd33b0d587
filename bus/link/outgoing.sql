-- name: scanned
UPDATE link SET scanned = :scanned;

-- name: unpacked
-- Mail for other machines that is newer than :scanned. Only their mailboxes have '@' in their ids.
SELECT id, octet_length(body), latest FROM messages NOT INDEXED
WHERE id > :scanned AND status = 'new' AND instr(to_agent, '@')
    AND (SELECT kind FROM agents WHERE agent_id = to_agent) IN ('remote', 'queue')
ORDER BY id LIMIT :limit;

-- name: changed
-- Open linked messages whose state is not the one last reported. Mail that is being delivered counts as new.
SELECT id, state, note, read_at IS NOT NULL AS is_read,
    (SELECT machine FROM crossings WHERE message = id) AS machine,
    (SELECT origin FROM crossings WHERE message = id) AS origin,
    (SELECT name FROM agents WHERE agent_id = holder) AS holder
FROM (
    SELECT id, told, note, read_at, holder, CASE
        WHEN status = 'claimed' AND kind != 'delegate' THEN 'new'
        WHEN {unanswered} THEN 'read'
        ELSE status END AS state
    FROM crossings INDEXED BY watched CROSS JOIN messages ON id = message
    WHERE told IS NOT NULL)
WHERE state != told;

-- name: held_for
-- A job that came from the recipient's machine, and that the sender is working on.
SELECT id, crossings.origin FROM messages INDEXED BY held CROSS JOIN crossings ON message = id
WHERE holder = :sender AND status = 'claimed' AND kind = 'delegate' AND from_agent = :recipient LIMIT 1;

-- name: told
UPDATE crossings SET told = :told WHERE message = :message;

-- name: add_packet
UPDATE machines SET packed = packed + 1 WHERE name = :machine;
INSERT INTO frames SELECT name, packed, :letters, :data FROM machines WHERE name = :machine;

-- name: next_packet
SELECT number, data FROM frames WHERE machine = :machine AND number > :after ORDER BY number LIMIT 1;
