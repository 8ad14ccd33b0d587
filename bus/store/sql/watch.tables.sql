-- A running `bus watch add` or `bus watch pipe`. It holds no command: its watcher alone knows that.
CREATE TABLE streams (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,       -- its watcher listens on the bell "streams" under this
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
