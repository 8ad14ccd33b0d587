-- This bus as `bus link` presents it to other machines: one row, once it has been run.
CREATE TABLE link (
    name         TEXT NOT NULL,
    life         TEXT NOT NULL,                         -- tells this database from others of its name
    former_life  TEXT,                                  -- which the server may still have for it
    scanned      INTEGER NOT NULL DEFAULT 0,            -- mail up to this id has been packed
    server       TEXT,                                  -- for people to read; never connected to
    connected_at INTEGER,
    trouble      TEXT                                   -- why it is not carrying mail
) STRICT;

-- Another machine. Each way between two machines is a run of frames, numbered from 1.
CREATE TABLE machines (
    name          TEXT PRIMARY KEY,
    life          TEXT NOT NULL,
    heard_at      INTEGER NOT NULL,
    forgotten_at  INTEGER,                              -- until it is heard again
    packed        INTEGER NOT NULL DEFAULT 0,           -- the last frame made for it
    confirmed     INTEGER NOT NULL DEFAULT 0,           -- the last of those that it says it has
    confirmed_crc INTEGER NOT NULL DEFAULT 0,           -- of all frames up to that one
    landed        INTEGER NOT NULL DEFAULT 0,           -- the last frame taken from it
    landed_crc    INTEGER NOT NULL DEFAULT 0,           -- of all frames up to that one
    partial       BLOB NOT NULL DEFAULT x''             -- the start of a line that its next frame continues
) STRICT;

-- Frames that their machine has not yet confirmed, kept in case the server loses them.
CREATE TABLE frames (
    machine TEXT NOT NULL,
    number  INTEGER NOT NULL,
    letters INTEGER NOT NULL,                           -- how many messages end in it
    data    BLOB NOT NULL,
    PRIMARY KEY (machine, number)
) STRICT;

-- A message that has a twin on another machine.
CREATE TABLE crossings (
    message INTEGER PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE,
    machine TEXT NOT NULL,
    origin  INTEGER,                                    -- its id there, if it came from there
    told    TEXT                                        -- its state as last reported; null once final
) STRICT;

CREATE UNIQUE INDEX arrived ON crossings (machine, origin) WHERE origin IS NOT NULL;
CREATE INDEX watched ON crossings (message, told) WHERE told IS NOT NULL;
