-- Turns format 2 into format 3.
CREATE TABLE candidates (
    job   INTEGER PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE,
    line  TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('queued', 'checking', 'returned', 'waiting', 'stalled')),
    ts    INTEGER NOT NULL
) STRICT;
