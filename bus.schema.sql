-- The whole state of bus. bus/store/formats.py sets the application id and format version.
--
-- Two clocks are used, both in milliseconds. Columns that end in _at, and ts, hold Unix time.
-- Leases and deadlines hold ticks of the machine's monotonic clock, which stands still while
-- the machine sleeps and ignores changes to the date.
--
-- Every command parses this schema when it starts, so it holds nothing that is merely handy.

-- A mailbox, and the host process that reads it, if any.
CREATE TABLE agents (
    number          INTEGER PRIMARY KEY AUTOINCREMENT,  -- the never-reused suffix of a default name
    agent_id        TEXT NOT NULL UNIQUE,
    name            TEXT NOT NULL,
    name_key        TEXT NOT NULL UNIQUE,               -- the name, case-folded
    -- session: a host's session. script: registered by hand. system: sends, but reads nothing.
    kind            TEXT NOT NULL CHECK (kind IN ('session', 'script', 'human', 'queue', 'system', 'remote')),
    status          TEXT NOT NULL DEFAULT 'live' CHECK (status IN ('live', 'dead')),
    started_at      INTEGER NOT NULL,
    last_seen       INTEGER NOT NULL,
    cwd             TEXT,

    host            TEXT,                               -- a name from bus/hosts
    session_id      TEXT,                               -- the current one; aliases keeps past ones
    title           TEXT,                               -- the session's title when last seen
    pid             INTEGER,
    process         TEXT,                               -- tells this pid from a later use, or names a lock
    tmux            TEXT,                               -- the tmux server: "socket,pid"
    pane            TEXT,
    hooked          INTEGER NOT NULL DEFAULT 0,         -- its hooks run, so they confirm what it reads
    armed           INTEGER NOT NULL DEFAULT 0,         -- its user allows mail to wake it
    permission_mode TEXT,                               -- as the host last reported it

    activity        TEXT NOT NULL DEFAULT 'idle' CHECK (activity IN ('idle', 'busy', 'blocked')),
    activity_at     INTEGER NOT NULL DEFAULT 0,         -- for a queue: when it last stopped being empty
    turn            TEXT,                               -- the host's id of the running turn
    continuations   INTEGER NOT NULL DEFAULT 0,         -- times that mail has prolonged this turn
    last_words      TEXT,                               -- how its last turn ended, while it holds a job
    scheduled       TEXT,                               -- how its own timed prompts start, one a line
    resting_until   INTEGER NOT NULL DEFAULT 0,         -- Unix time; it takes no queue's job before
    is_paused       INTEGER NOT NULL DEFAULT 0,         -- its host starts no turn until its user types
    awaits_brief    INTEGER NOT NULL DEFAULT 0,         -- a child that has not had its first prompt
    recap           INTEGER NOT NULL DEFAULT 0,         -- it must be shown its open work again

    -- The wake budget. The three limits are copied from the settings file, which is too slow to
    -- read in every hook; settings_stamp is that file's modification time.
    budget_turns    INTEGER NOT NULL DEFAULT 30,
    budget_refill   INTEGER NOT NULL DEFAULT 120000,    -- time to regain one turn
    budget_ceiling  INTEGER NOT NULL DEFAULT 200,
    settings_stamp  INTEGER NOT NULL DEFAULT 0,
    budget_full_at  INTEGER NOT NULL DEFAULT 0,         -- when every spent turn is regained
    wakes           INTEGER NOT NULL DEFAULT 0,         -- turns spent since prompted_at
    prompted_at     INTEGER NOT NULL DEFAULT 0          -- when its user last typed a prompt
) STRICT;

CREATE INDEX agents_by_pid ON agents (pid) WHERE status = 'live';
CREATE INDEX starting ON agents (number) WHERE status = 'live' AND awaits_brief;

-- Other ids that address an agent: its session ids, and the ids of mailboxes merged into it.
CREATE TABLE aliases (
    alias    TEXT NOT NULL,
    agent_id TEXT NOT NULL REFERENCES agents (agent_id) ON DELETE CASCADE,
    PRIMARY KEY (alias, agent_id)
) STRICT, WITHOUT ROWID;

-- Membership of a group, which is named by the mailbox of its queue.
CREATE TABLE members (
    queue    TEXT NOT NULL REFERENCES agents (agent_id),
    agent_id TEXT NOT NULL REFERENCES agents (agent_id) ON DELETE CASCADE,
    PRIMARY KEY (queue, agent_id)
) STRICT, WITHOUT ROWID;

-- Mail, queue jobs and delegated work. A job is a message of kind 'delegate'.
--
--   new --claim--> claimed --> done | failed        unfinished --> cancelled
--    ^--- put back ---'                             new --> expired
CREATE TABLE messages (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    ts          INTEGER NOT NULL,
    from_agent  TEXT NOT NULL,
    to_agent    TEXT NOT NULL,                          -- an agent or a queue
    -- These checks are spelled with OR because IN builds a temporary table for each row.
    kind        TEXT NOT NULL CHECK (kind = 'notify' OR kind = 'request' OR kind = 'reply' OR kind = 'delegate'),
    status      TEXT NOT NULL DEFAULT 'new' CHECK (
                    status = 'new' OR status = 'claimed' OR status = 'done'
                    OR status = 'failed' OR status = 'cancelled' OR status = 'expired'),
    lane        INTEGER NOT NULL CHECK (lane BETWEEN 0 AND 6),  -- when it is due: bus/mail/lanes.py
    priority    INTEGER NOT NULL DEFAULT 0,             -- in a queue, higher goes first
    reply_to    INTEGER,
    thread      INTEGER,                                -- the first message of its exchange
    outcome     TEXT,                                   -- on a job's one outcome: how the job ended
    key         TEXT,                                   -- makes a retried send harmless
    latest      TEXT,                                   -- a newer message with this label withdraws it
    expires_at  INTEGER,
    tries       INTEGER NOT NULL DEFAULT 3,             -- deliveries that a job is allowed
    timeout     INTEGER,                                -- for each try

    deliveries  INTEGER NOT NULL DEFAULT 0,
    holder      TEXT,                                   -- who claimed it last
    -- printing: a hook is about to show it. hook, shell: shown by a hook or a command, and
    -- awaiting evidence that the model saw it. lease: the holder will ack. held: a job in progress.
    -- parked: a job that the person holds back on the board.
    via         TEXT CHECK ((status = 'claimed') = (via IS NOT NULL)),
    token       TEXT,                                   -- names the last claim
    lease_from  INTEGER,                                -- a tick in the future means a reboot since
    lease_until INTEGER CHECK (lease_until IS NULL OR status = 'claimed'),
    deadline    INTEGER,                                -- no renewal goes past it
    reminded    INTEGER NOT NULL DEFAULT 0,             -- its holder was asked to report

    claimed_at  INTEGER,
    read_at     INTEGER,
    answered_at INTEGER,
    ended_at    INTEGER,
    retried_as  INTEGER,                                -- the job that took this failed one's place
    note        TEXT,                                   -- why it ended or came back
    subject     TEXT,
    body        TEXT NOT NULL,                          -- last, so that reading the rest skips it
    CHECK (status != 'claimed' OR holder IS NOT NULL)
) STRICT;

-- Most indexes are partial, so that history costs the commands nothing.
CREATE INDEX waiting ON messages (to_agent, lane, priority DESC) WHERE status = 'new';
CREATE INDEX held ON messages (holder, via) WHERE status = 'claimed';
CREATE INDEX lapsing ON messages (lease_until) WHERE lease_until IS NOT NULL;
CREATE INDEX leased ON messages (lease_from) WHERE lease_until IS NOT NULL;
CREATE INDEX expiring ON messages (expires_at) WHERE status = 'new' AND expires_at IS NOT NULL;
CREATE INDEX unanswered ON messages (to_agent) WHERE kind = 'request' AND status = 'done' AND answered_at IS NULL;
CREATE INDEX jobs ON messages (status) WHERE kind = 'delegate';
CREATE INDEX threads ON messages (thread) WHERE thread IS NOT NULL;
CREATE INDEX received ON messages (to_agent);
CREATE INDEX sent ON messages (from_agent);
CREATE INDEX replaceable ON messages (from_agent, to_agent, latest) WHERE status = 'new' AND latest IS NOT NULL;
CREATE UNIQUE INDEX one_per_key ON messages (from_agent, key, to_agent) WHERE key IS NOT NULL;
CREATE UNIQUE INDEX one_outcome ON messages (reply_to) WHERE outcome IS NOT NULL;

-- A message as readers see it: bus.mail.model.Message.
CREATE VIEW mail AS
SELECT id, ts, from_agent, to_agent, kind, status, lane, priority, reply_to, thread, outcome,
       expires_at, tries, timeout, deliveries, holder, via, token, lease_from, lease_until,
       deadline, reminded, claimed_at, read_at, answered_at, ended_at, retried_as, note, subject, body,
       coalesce((SELECT name FROM agents WHERE agent_id = from_agent), from_agent) AS from_name,
       coalesce((SELECT name FROM agents WHERE agent_id = to_agent), to_agent) AS to_name,
       (SELECT name FROM agents WHERE agent_id = holder) AS holder_name
FROM messages;

-- How many messages each mailbox has in each state, so that no command has to count them.
CREATE TABLE tallies (
    mailbox TEXT NOT NULL,
    status  TEXT NOT NULL,
    total   INTEGER NOT NULL,
    PRIMARY KEY (mailbox, status)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER tally_insert AFTER INSERT ON messages BEGIN
    INSERT INTO tallies VALUES (new.to_agent, new.status, 1) ON CONFLICT DO UPDATE SET total = total + 1;
END;

CREATE TRIGGER tally_update AFTER UPDATE OF status, to_agent ON messages BEGIN
    UPDATE tallies SET total = total - 1 WHERE mailbox = old.to_agent AND status = old.status;
    INSERT INTO tallies VALUES (new.to_agent, new.status, 1) ON CONFLICT DO UPDATE SET total = total + 1;
END;

CREATE TRIGGER tally_delete AFTER DELETE ON messages BEGIN
    UPDATE tallies SET total = total - 1 WHERE mailbox = old.to_agent AND status = old.status;
END;

-- An agent that `bus delegate` started, and the job that it was started for.
CREATE TABLE children (
    job      INTEGER PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE,
    agent_id TEXT NOT NULL,
    parent   TEXT NOT NULL,
    depth    INTEGER NOT NULL,                          -- 1 when the parent is nobody's child
    window   TEXT,                                      -- tmux "session:window", for people to visit
    worktree TEXT,
    branch   TEXT
) STRICT;

-- An advisory hold on a file, a glob or a plain label.
CREATE TABLE reservations (
    pattern    TEXT NOT NULL,                           -- a path is absolute; a label is not
    agent_id   TEXT NOT NULL REFERENCES agents (agent_id) ON DELETE CASCADE,
    ts         INTEGER NOT NULL,
    expires_at INTEGER,
    warned     TEXT NOT NULL DEFAULT '',                -- agents told of it, a line each; "?" if unheard
    PRIMARY KEY (pattern, agent_id)
) STRICT, WITHOUT ROWID;

INSERT INTO agents (agent_id, name, name_key, kind, started_at, last_seen)
VALUES ('human', 'human', 'human', 'human', 0, 0), ('bus', 'bus', 'bus', 'system', 0, 0);
