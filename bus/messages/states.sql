-- {from} stands for the states in which states.STARTS_FROM allows the change.

-- name: claim
-- The lease ends at the earlier of its own length and the try's deadline; either may be null.
UPDATE messages SET status = 'claimed', holder = :holder, deliveries = deliveries + (status = 'new'),
    token = coalesce(:token, lower(hex(randomblob(4)))), claimed_at = :now, reminded = 0,
    via = iif(kind = 'delegate', :job_via, :via),
    lease_from = :tick, deadline = :tick + timeout,
    lease_until = :tick + iif(kind = 'delegate', coalesce(min(:job_lease, timeout), :job_lease, timeout), :lease)
WHERE id IN carray(:ids) AND {from};

-- name: mark_printed
UPDATE messages SET via = 'hook' WHERE holder = :holder AND status = 'claimed' AND token = :token AND {from};

-- name: await_next_turn
UPDATE messages SET lease_until = NULL WHERE id = :id AND {from};

-- name: confirm_mail
UPDATE messages SET status = 'done', via = NULL, lease_until = NULL, read_at = :now, ended_at = :now
WHERE id IN carray(:ids) AND +kind != 'delegate' AND {from};

-- name: confirm_jobs
UPDATE messages SET via = iif(:lease IS NULL, 'held', 'lease'), read_at = :now, lease_from = :tick,
    lease_until = coalesce(min(:tick + :lease, deadline), :tick + :lease, deadline)
WHERE id IN carray(:ids) AND +kind = 'delegate' AND {from};

-- name: renew
UPDATE messages SET lease_from = :tick, lease_until = coalesce(min(:tick + :lease, deadline), :tick + :lease)
WHERE id = :id AND lease_until IS NOT NULL AND {from};

-- name: put_back
UPDATE messages SET status = 'new', via = NULL, lease_until = NULL, lane = :lane, note = :note,
    deliveries = max(0, deliveries - :is_free)
WHERE id = :id AND {from};

-- name: assign
UPDATE messages SET status = 'claimed', via = 'assigned', holder = :holder, deliveries = deliveries + (status = 'new'),
    claimed_at = :now, token = NULL, lease_until = NULL, deadline = NULL
WHERE id = :id AND {from};

-- name: submit
UPDATE messages SET status = 'claimed', via = 'checking', holder = :holder, read_at = coalesce(read_at, :now),
    lease_until = deadline
WHERE id = :id AND {from};

-- name: reopen
UPDATE messages SET via = 'held', reminded = 0 WHERE id = :id AND {from};

-- name: leave_to_bus
UPDATE messages SET holder = 'bus' WHERE id = :id AND {from};

-- name: set_deadline
UPDATE messages SET deadline = :deadline, lease_from = :tick, lease_until = :deadline WHERE id = :id AND {from};

-- name: wait
UPDATE messages SET status = 'claimed', via = 'waiting', holder = 'bus' WHERE id = :id AND {from};

-- name: withhold
UPDATE messages SET status = 'claimed', via = 'withheld', holder = 'bus' WHERE id IN carray(:ids) AND {from};

-- name: release
UPDATE messages SET status = 'new', via = NULL, holder = NULL WHERE id IN carray(:ids) AND {from}
RETURNING id, to_agent, lane;

-- name: park
UPDATE messages SET status = 'claimed', via = 'parked', holder = 'human', to_agent = :recipient,
    token = NULL, lease_until = NULL, deadline = NULL, note = :note
WHERE id = :id AND {from};

-- name: unpark
UPDATE messages SET status = 'new', via = NULL, holder = NULL, lease_until = NULL, note = :note
WHERE id = :id AND {from};

-- name: offer
-- The label in `latest` marks the job as its own card's move.
UPDATE messages SET status = 'new', via = NULL, holder = NULL, to_agent = :recipient, lane = :lane,
    priority = :priority, deliveries = 0, lease_until = NULL, expires_at = NULL, read_at = NULL, note = NULL,
    origin = NULL, latest = 'bus-board ' || id
WHERE id = :id AND {from};

-- name: hold_remotely
UPDATE messages SET status = 'claimed', via = 'held', holder = :holder, deliveries = deliveries + 1,
    claimed_at = :now, read_at = coalesce(read_at, :now)
WHERE id = :id AND {from};

-- name: change_holder
UPDATE messages SET holder = :new WHERE holder = :old AND status = 'claimed' AND {from};

-- name: end
-- It also returns the holder of a child's job, whose supervisor has to be notified.
UPDATE messages SET status = :status, via = NULL, lease_until = NULL, ended_at = :now, note = :note,
    holder = coalesce(:reader, holder), read_at = coalesce(read_at, iif(:reader IS NULL, NULL, :now))
WHERE id IN carray(:ids) AND {from}
RETURNING id, to_agent, iif(report IS NULL, NULL, holder), kind = 'delegate', after_ids IS NOT NULL;
