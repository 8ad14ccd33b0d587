-- name: waiting
-- The first unread messages of a mailbox in the given lanes, with their sizes.
SELECT id, octet_length(body) FROM messages INDEXED BY waiting
WHERE to_agent = :mailbox AND status = 'new' AND lane IN carray(:lanes)
    AND (expires_at IS NULL OR expires_at > :now)
ORDER BY priority DESC, id LIMIT :limit;

-- name: take
-- The lease ends at the earlier of its own length and the try's deadline; either may be null.
UPDATE messages SET status = 'claimed', holder = :holder, deliveries = deliveries + 1,
    token = coalesce(:token, lower(hex(randomblob(4)))), claimed_at = :now, reminded = 0,
    via = iif(kind = 'delegate', :job_via, :via),
    lease_from = :tick, deadline = :tick + timeout,
    lease_until = :tick + iif(kind = 'delegate', coalesce(min(:job_lease, timeout), :job_lease, timeout), :lease)
WHERE id IN carray(:ids) AND +status = 'new';

-- name: printed
UPDATE messages SET via = 'hook' WHERE holder = :holder AND status = 'claimed' AND via = 'printing' AND token = :token;

-- name: await_next_turn
UPDATE messages SET lease_until = NULL WHERE id = :id AND via = 'hook';

-- name: unconfirmed
SELECT * FROM mail WHERE id IN (
    SELECT id FROM messages WHERE holder = :holder AND status = 'claimed' AND via IN ('printing', 'hook', 'shell'))
ORDER BY id;

-- name: held
SELECT * FROM mail WHERE id IN (SELECT id FROM messages WHERE holder = :holder AND status = 'claimed')
ORDER BY id;

-- name: holds_a_job
SELECT 1 FROM messages INDEXED BY held WHERE holder = :holder AND status = 'claimed' AND kind = 'delegate' LIMIT 1;

-- name: mark_read
UPDATE messages SET status = 'done', via = NULL, lease_until = NULL, read_at = :now, ended_at = :now
WHERE id IN carray(:ids) AND +status = 'claimed' AND +kind != 'delegate';

-- name: mark_in_progress
UPDATE messages SET via = iif(:lease IS NULL, 'held', 'lease'), read_at = :now, lease_from = :tick,
    lease_until = coalesce(min(:tick + :lease, deadline), :tick + :lease, deadline)
WHERE id IN carray(:ids) AND +status = 'claimed' AND +kind = 'delegate';

-- name: put_back
UPDATE messages SET status = 'new', via = NULL, lease_until = NULL, lane = :lane, note = :note
WHERE id = :id AND status = 'claimed';

-- name: renew
UPDATE messages SET lease_from = :tick, lease_until = coalesce(min(:tick + :lease, deadline), :tick + :lease)
WHERE id = :id AND lease_until IS NOT NULL;

-- name: remind
UPDATE messages SET reminded = 1 WHERE id = :id;
