-- Turns format 2 into format 3.
CREATE TABLE candidates (
    job   INTEGER PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE,
    line  TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('queued', 'checking', 'returned', 'waiting', 'stalled')),
    ts    INTEGER NOT NULL
) STRICT;

ALTER TABLE children ADD COLUMN done_when TEXT NOT NULL DEFAULT 'replied';
UPDATE children SET done_when = 'checked' WHERE review = 'check';
ALTER TABLE children DROP COLUMN review;
-- Format 2 also kept replies that had been dealt with. Only one that still waits may be handed in.
UPDATE children SET submission = NULL
WHERE landing IS NULL AND job NOT IN (SELECT id FROM messages WHERE via = 'checking');
-- A worktree's own record also says whether its work has landed.
ALTER TABLE children DROP COLUMN landing;
