-- A failed job that the person has seen, so that the board no longer puts it first.
CREATE TABLE dismissed (
    job INTEGER PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE
) STRICT;
