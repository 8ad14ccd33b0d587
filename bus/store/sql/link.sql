-- name: here
SELECT * FROM link;

-- name: begin_life
UPDATE link SET name = :name, former_life = life, life = :life, scanned = 0;
INSERT INTO link (name, life) SELECT :name, :life WHERE NOT EXISTS (SELECT 1 FROM link);

-- name: connection
UPDATE link SET server = :server, trouble = :trouble,
    connected_at = iif(:trouble IS NULL, :now, connected_at);

-- name: scanned
UPDATE link SET scanned = :scanned;

-- name: machine
SELECT name, life, heard_at, forgotten_at, packed, confirmed, confirmed_crc, landed, landed_crc
FROM machines WHERE name = :machine;

-- name: machines
SELECT name, life, heard_at, forgotten_at, packed, confirmed, confirmed_crc, landed, landed_crc
FROM machines ORDER BY name;

-- name: heard
INSERT INTO machines (name, life, heard_at) VALUES (:machine, :life, :heard_at)
ON CONFLICT DO UPDATE SET heard_at = :heard_at, forgotten_at = iif(:heard_at > forgotten_at, NULL, forgotten_at);

-- name: forget
UPDATE machines SET forgotten_at = :now WHERE name = :machine;

-- name: part
DELETE FROM frames WHERE machine = :machine;
DELETE FROM crossings WHERE machine = :machine;

-- name: begin_era
UPDATE machines SET packed = :number, confirmed = :number, landed = :number,
    confirmed_crc = 0, landed_crc = 0, partial = x''
WHERE name = :machine;

-- name: erase
DELETE FROM machines WHERE name = :machine;

-- name: clear_roster
DELETE FROM members WHERE queue GLOB '*@' || :machine;
UPDATE agents SET status = 'dead' WHERE kind = 'remote' AND status = 'live' AND agent_id GLOB '*@' || :machine;

-- name: freshen_roster
UPDATE agents SET last_seen = :heard_at WHERE kind = 'remote' AND status = 'live' AND agent_id GLOB '*@' || :machine;

-- name: roster
-- This machine's live agents, once for each of their groups.
SELECT name, substr(queue, 7) FROM agents LEFT JOIN members USING (agent_id)
WHERE status = 'live' AND kind IN ('session', 'script') ORDER BY number, queue LIMIT :limit;

-- name: unpacked
-- Mail for other machines that is newer than :scanned. Only their mailboxes have '@' in their ids.
SELECT id, octet_length(body), latest FROM messages NOT INDEXED
WHERE id > :scanned AND status = 'new' AND instr(to_agent, '@')
    AND (SELECT kind FROM agents WHERE agent_id = to_agent) IN ('remote', 'queue')
ORDER BY id LIMIT :limit;

-- name: unsent
-- The same for one machine, without reading local mail.
SELECT id FROM agents CROSS JOIN messages INDEXED BY waiting ON to_agent = agent_id
WHERE agents.kind IN ('remote', 'queue') AND agent_id GLOB '*@' || :machine
    AND messages.status = 'new' AND id > (SELECT scanned FROM link);

-- name: cross
INSERT INTO crossings VALUES (:message, :machine, :origin, 'new');

-- name: crossing
SELECT * FROM crossings WHERE message = :message AND machine = :machine;

-- name: by_origin
SELECT message FROM crossings WHERE machine = :machine AND origin = :origin;

-- name: awaited
-- What was sent to the machine and has not been seen to end.
SELECT message FROM crossings INDEXED BY watched WHERE told IS NOT NULL AND machine = :machine AND origin IS NULL;

-- name: open_arrivals
-- What came from the machine and has not been seen to end, apart from the answers that were asked for.
SELECT message FROM crossings INDEXED BY watched CROSS JOIN messages ON id = message
WHERE told IS NOT NULL AND machine = :machine AND origin IS NOT NULL AND kind != 'reply';

-- name: changed
-- Open crossings whose state is not the one last reported. Delivering mail is no state of its own.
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
SELECT id, origin FROM messages INDEXED BY held CROSS JOIN crossings ON message = id
WHERE holder = :sender AND status = 'claimed' AND kind = 'delegate' AND from_agent = :recipient LIMIT 1;

-- name: told
UPDATE crossings SET told = :told WHERE message = :message;

-- name: hold
-- A job is in progress on another machine, which keeps its lease and its deadline.
UPDATE messages SET status = 'claimed', via = 'held', holder = :holder, deliveries = deliveries + 1,
    claimed_at = :now, read_at = coalesce(read_at, :now)
WHERE id = :id AND {unfinished};

-- name: too_late
UPDATE messages SET note = :note, read_at = coalesce(read_at, :now) WHERE id = :id;

-- name: add_frame
UPDATE machines SET packed = packed + 1 WHERE name = :machine;
INSERT INTO frames SELECT name, packed, :letters, :data FROM machines WHERE name = :machine;

-- name: next_frame
SELECT number, data FROM frames WHERE machine = :machine AND number > :after ORDER BY number LIMIT 1;

-- name: confirm
DELETE FROM frames WHERE machine = :machine AND number <= :number;
UPDATE machines SET confirmed = :number, confirmed_crc = :crc WHERE name = :machine;

-- name: standing
-- Each known machine, as `bus.link.health.MachineStatus`.
WITH mailboxes AS MATERIALIZED (
    SELECT substr(agent_id, instr(agent_id, '@') + 1) AS name,
        sum(kind = 'remote' AND status = 'live') AS agents,
        sum((SELECT count(*) FROM messages INDEXED BY waiting
            WHERE to_agent = agent_id AND status = 'new' AND id > (SELECT scanned FROM link))) AS unsent
    FROM agents WHERE kind IN ('remote', 'queue') AND instr(agent_id, '@') GROUP BY 1)
SELECT name, heard_at, heard_at < :away_before AS is_away,
    coalesce(agents, 0) AS agents, coalesce(unsent, 0) AS unsent,
    (SELECT coalesce(sum(letters), 0) FROM frames WHERE machine = name) AS in_transit
FROM machines LEFT JOIN mailboxes USING (name) WHERE forgotten_at IS NULL ORDER BY name;

-- name: partial
SELECT partial FROM machines WHERE name = :machine;

-- name: landed
UPDATE machines SET landed = :number, landed_crc = :crc, partial = :partial WHERE name = :machine;
