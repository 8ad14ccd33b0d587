-- The whole state of bus. bus/store/migrations.py sets the application id and format version.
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
    resting_until   INTEGER NOT NULL DEFAULT 0,         -- Unix time: the end of the pause after a failed turn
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
    prompted_at     INTEGER NOT NULL DEFAULT 0,         -- when its user last typed a prompt

    limited_since   INTEGER NOT NULL DEFAULT 0,         -- when an outage of its model began, if one has
    outages         INTEGER NOT NULL DEFAULT 0,         -- turns in a row that the outage has ended
    asked_name      TEXT                                -- a name, case-folded, that another project's agent has
) STRICT;

CREATE INDEX agents_by_pid ON agents (pid) WHERE status = 'live';
CREATE INDEX namesakes ON agents (asked_name) WHERE asked_name IS NOT NULL;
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
-- bus/messages/states.py has the states that status and via encode, and every change between them.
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
    lane        INTEGER NOT NULL CHECK (lane BETWEEN 0 AND 6),  -- when it is due: bus/messages/delivery.py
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
    -- not yet confirmed. lease: the holder will ack. held: a job in progress. assigned: a job whose
    -- child is starting. checking: a child has reported, and bus has yet to accept its work.
    -- parked: held back on the board. waiting: for other jobs. withheld: for the person's approval.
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
    body        TEXT NOT NULL,                          -- late, so that reading most columns skips it
    after_ids   TEXT,                                   -- the jobs that it comes after, comma-separated
    failed_with INTEGER,                                -- the one among those, or theirs, that failed it
    report      TEXT,                                   -- JSON: what bus measured of a child's job
    origin      TEXT,                                   -- the asking session that sent it: bus/messages/holds.py
    project     TEXT,                                   -- where it was sent from; '' for none, null if older than projects
    parent      INTEGER,                                -- for a job: the one that its sender was working on
    CHECK (status != 'claimed' OR holder IS NOT NULL)
) STRICT;

-- Most indexes are partial, so that history costs the commands nothing.
CREATE INDEX waiting ON messages (to_agent, lane, priority DESC) WHERE status = 'new';
CREATE INDEX held ON messages (holder, via) WHERE status = 'claimed';
CREATE INDEX lapsing ON messages (lease_until, lease_from) WHERE lease_until IS NOT NULL;
CREATE INDEX expiring ON messages (expires_at) WHERE status = 'new' AND expires_at IS NOT NULL;
CREATE INDEX unanswered ON messages (to_agent) WHERE kind = 'request' AND status = 'done' AND answered_at IS NULL;
CREATE INDEX jobs ON messages (status) WHERE kind = 'delegate';
CREATE INDEX threads ON messages (thread) WHERE thread IS NOT NULL;
CREATE INDEX checking ON messages (holder) WHERE via = 'checking';
CREATE INDEX replaceable_while_waiting ON messages (from_agent, to_agent, latest) WHERE via = 'waiting' AND latest IS NOT NULL;
CREATE INDEX failed_together ON messages (failed_with) WHERE failed_with IS NOT NULL;
CREATE INDEX received ON messages (to_agent);
CREATE INDEX sent ON messages (from_agent);
CREATE INDEX replaceable ON messages (from_agent, to_agent, latest) WHERE status = 'new' AND latest IS NOT NULL;
CREATE UNIQUE INDEX one_per_key ON messages (from_agent, key, to_agent, iif(to_agent GLOB 'queue:*', project, '')) WHERE key IS NOT NULL;
CREATE UNIQUE INDEX one_outcome ON messages (reply_to) WHERE outcome IS NOT NULL;

-- A message as readers see it: bus.messages.model.Message. One that is not yet offered is new.
CREATE VIEW mail AS
SELECT id, ts, from_agent, to_agent, kind, lane, priority, reply_to, thread, outcome,
       iif(via IS 'waiting' OR via IS 'withheld', 'new', status) AS status,
       expires_at, tries, timeout, deliveries, holder, via, token, lease_from, lease_until,
       deadline, reminded, claimed_at, read_at, answered_at, ended_at, retried_as, note, subject, body,
       after_ids, failed_with, report AS report_json, nullif(project, '') AS project,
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

-- The index of bus/messages/search.py. Row N stands for the messages from 8 * N to 8 * N + 7.
-- It relies on a message's subject and body never changing.
CREATE VIRTUAL TABLE search USING fts5 (
    words, tokenize = 'trigram case_sensitive 1', detail = none, content = '', contentless_delete = 1
);

-- A job that is waiting, and each job that it still waits for.
CREATE TABLE prerequisites (
    needs INTEGER NOT NULL,
    job   INTEGER NOT NULL,
    PRIMARY KEY (needs, job)
) STRICT, WITHOUT ROWID;

CREATE INDEX prerequisites_of ON prerequisites (job);

-- The latest agent that bus has started for a job.
CREATE TABLE children (
    job      INTEGER PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE,
    agent_id TEXT NOT NULL,
    parent   TEXT NOT NULL,
    depth    INTEGER NOT NULL,                          -- 1 when the parent is nobody's child
    window   TEXT,                                      -- tmux "session:window", for people to visit
    worktree TEXT,
    branch   TEXT,
    submission TEXT,                                    -- JSON: the reply that it has handed in
    given_up TEXT,                                      -- why the try is over, for its supervisor to report
    stop     TEXT,                                      -- why its pool wants it stopped, at no cost of a try
    is_capped    INTEGER NOT NULL DEFAULT 0,            -- its hooks wait for its spending to be counted
    awaits_count INTEGER NOT NULL DEFAULT 0,            -- one is waiting now
    -- replied: its reply is enough. committed: its work must be on its own branch too.
    -- checked: it must pass a check or review. landed: it must land. This says what to show,
    -- and whether recovery may accept a reply.
    done_when TEXT NOT NULL DEFAULT 'replied',
    pool     INTEGER,
    place    TEXT,                                      -- in that pool: taken, given up or wanted
    error    TEXT                                       -- an API error of no known kind, which ended its try
) STRICT;

CREATE INDEX children_by_agent ON children (agent_id);

-- A run of `bus work`: bus/messages/places.py.
CREATE TABLE pools (
    id            INTEGER PRIMARY KEY AUTOINCREMENT,
    ts            INTEGER NOT NULL,
    most          INTEGER NOT NULL,                     -- children at work at once
    is_unanswered INTEGER NOT NULL DEFAULT 0            -- a dialog had no answer, and the person has given none since
) STRICT;

-- A request by a pool's child, for which its job was parked.
CREATE TABLE questions (
    message    INTEGER PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE,
    job        INTEGER NOT NULL,
    is_parking INTEGER NOT NULL                         -- no child has gone on with the job since
) STRICT;

CREATE INDEX parking ON questions (job) WHERE is_parking;

-- Work that a child has handed in, and how far it has come: bus/messages/candidates.py.
-- What it holds and where it may land is kept elsewhere: bus/workers/landing/record.py.
CREATE TABLE candidates (
    job   INTEGER PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE,
    line  TEXT NOT NULL,                                -- names the lander that serves it
    state TEXT NOT NULL CHECK (state IN ('queued', 'checking', 'landing', 'reviewing', 'returned', 'waiting', 'stalled')),
    ts    INTEGER NOT NULL                              -- when it was handed in
) STRICT;

-- The start of the diff of a child's work, as it was last measured.
CREATE TABLE diffs (
    job    INTEGER PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE,
    is_cut INTEGER NOT NULL,
    patch  TEXT NOT NULL
) STRICT;

-- What the children under one --max-cost or --max-tokens have spent, or a project's pools on one
-- queue in one minute: bus/workers/spending.py. The limits are not kept here.
CREATE TABLE spending (
    cap      TEXT PRIMARY KEY,
    tokens   INTEGER NOT NULL,
    cost_usd REAL NOT NULL
) STRICT, WITHOUT ROWID;

-- An advisory hold on a file, a glob or a plain label.
CREATE TABLE reservations (
    pattern    TEXT NOT NULL,                           -- a path is absolute; a label is not
    agent_id   TEXT NOT NULL REFERENCES agents (agent_id) ON DELETE CASCADE,
    ts         INTEGER NOT NULL,
    expires_at INTEGER,
    warned     TEXT NOT NULL DEFAULT '',                -- agents told of it, a line each; "?" if unheard
    PRIMARY KEY (pattern, agent_id)
) STRICT, WITHOUT ROWID;

-- The person, and the sender of bus's own notices, whose start tells this database from others.
INSERT INTO agents (agent_id, name, name_key, kind, started_at, last_seen)
VALUES ('human', 'human', 'human', 'human', 0, 0),
       ('bus', 'bus', 'bus', 'system', CAST(unixepoch('subsec') * 1000 AS INTEGER), 0);

-- ---------------------------------------------------------------------------------- bus board

-- A failed job that the person has seen, so that the board no longer puts it first.
CREATE TABLE dismissed (
    job INTEGER PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE
) STRICT;

-- ---------------------------------------------------------------------------------- bus watch

-- A running `bus watch add` or `bus watch pipe`. It holds no command: its watcher alone knows that.
CREATE TABLE streams (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,       -- its watcher listens on the topic "streams" under this
    name       TEXT NOT NULL,
    owner      TEXT NOT NULL,                           -- who added it
    recipients TEXT NOT NULL,                           -- agent ids, one a line
    urgency    TEXT NOT NULL,
    source     TEXT NOT NULL,                           -- a program's name or a URL's origin, for lists
    pid        INTEGER NOT NULL,                        -- the watcher's, for lists
    started_at INTEGER NOT NULL,
    events     INTEGER NOT NULL DEFAULT 0,
    stopped_by TEXT                                     -- who has asked it to end
) STRICT;

-- What outlasts the runner of a declared monitor. Its definition is only ever read from its file.
CREATE TABLE monitors (
    id        INTEGER PRIMARY KEY,
    place     TEXT NOT NULL UNIQUE,                     -- its monitors folder, a slash, and its id
    scope     TEXT,                                     -- a hash of what it watches, once it has a baseline
    failure   TEXT,                                     -- why its last look failed
    failed_at INTEGER,                                  -- when its looks began to fail
    looked_at INTEGER NOT NULL,
    first_at  INTEGER,                                  -- the first and last change not yet mailed
    last_at   INTEGER,
    sent_at   INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Each thing that a monitor watches (a file, a reply, a branch), as last seen.
CREATE TABLE monitor_items (
    monitor INTEGER NOT NULL REFERENCES monitors (id) ON DELETE CASCADE,
    key     TEXT NOT NULL,
    digest  TEXT NOT NULL,
    content TEXT,                                       -- kept for a diff, where it is short text
    PRIMARY KEY (monitor, key)
) STRICT;

-- What an item was before the changes that nobody has read, so that they add up to a net change.
CREATE TABLE monitor_changes (
    monitor INTEGER NOT NULL REFERENCES monitors (id) ON DELETE CASCADE,
    message INTEGER NOT NULL,                           -- the message that tells of it; 0 until there is one
    key     TEXT NOT NULL,
    times   INTEGER NOT NULL,
    digest  TEXT,                                       -- null if it did not exist
    content TEXT,
    PRIMARY KEY (monitor, message, key)
) STRICT;

-- ----------------------------------------------------------------------------------- bus link

-- This bus as `bus link` presents it to other machines: one row, once it has been run.
CREATE TABLE link (
    name         TEXT NOT NULL,
    life         TEXT NOT NULL,                         -- the database id: tells it from others of its name
    former_life  TEXT,                                  -- which the server may still have for it
    scanned      INTEGER NOT NULL DEFAULT 0,            -- mail up to this id has been packed
    server       TEXT,                                  -- for people to read; never connected to
    connected_at INTEGER,
    trouble      TEXT                                   -- why it is not carrying mail
) STRICT;

-- Another machine. Each way between two machines is a run of packets, numbered from 1.
CREATE TABLE machines (
    name          TEXT PRIMARY KEY,
    life          TEXT NOT NULL,
    heard_at      INTEGER NOT NULL,
    forgotten_at  INTEGER,                              -- until it is heard again
    packed        INTEGER NOT NULL DEFAULT 0,           -- the last packet made for it
    confirmed     INTEGER NOT NULL DEFAULT 0,           -- the last of those that it says it has
    confirmed_crc INTEGER NOT NULL DEFAULT 0,           -- of all packets up to that one
    landed        INTEGER NOT NULL DEFAULT 0,           -- the last packet taken from it
    landed_crc    INTEGER NOT NULL DEFAULT 0,           -- of all packets up to that one
    partial       BLOB NOT NULL DEFAULT x''             -- the start of a line that its next packet continues
) STRICT;

-- Packets that their machine has not yet confirmed, kept in case the server loses them.
CREATE TABLE frames (
    machine TEXT NOT NULL,
    number  INTEGER NOT NULL,
    letters INTEGER NOT NULL,                           -- how many messages end in it
    data    BLOB NOT NULL,
    PRIMARY KEY (machine, number)
) STRICT;

-- A message that has a copy on another machine.
CREATE TABLE crossings (
    message INTEGER PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE,
    machine TEXT NOT NULL,
    origin  INTEGER,                                    -- its id there, if it came from there
    told    TEXT                                        -- its state as last reported; null once final
) STRICT;

CREATE UNIQUE INDEX arrived ON crossings (machine, origin) WHERE origin IS NOT NULL;
CREATE INDEX watched ON crossings (message, told) WHERE told IS NOT NULL;

-- The job that stands for each key of a plan: bus/workers/plans/loading.py. It outlives the job's message.
CREATE TABLE planned (
    project    TEXT NOT NULL,
    queue      TEXT NOT NULL,
    key        TEXT NOT NULL,
    job        INTEGER NOT NULL,                        -- its latest try
    title      TEXT NOT NULL,                           -- these three are digests
    own_text   TEXT NOT NULL,
    whole_text TEXT NOT NULL,
    names      TEXT NOT NULL,                           -- JSON: the keys that it says it needs
    redo       TEXT NOT NULL,                           -- what `bus reject --redo` adds to its brief
    PRIMARY KEY (project, queue, key)
) STRICT;

CREATE INDEX planned_jobs ON planned (job);
CREATE INDEX retried ON messages (retried_as, to_agent, status) WHERE retried_as IS NOT NULL;
CREATE INDEX by_parent ON messages (parent) WHERE parent IS NOT NULL;

-- The branches that pools have landed work on, for `bus review`.
CREATE TABLE landing_branches (
    project TEXT NOT NULL,
    branch  TEXT NOT NULL,
    queue   TEXT NOT NULL,
    source  TEXT NOT NULL,                              -- the ref that it is to be merged into
    ts      INTEGER NOT NULL,
    ending  TEXT,                                       -- JSON: why the pool stopped, and a check that failed
    PRIMARY KEY (project, branch, queue)
) STRICT;
