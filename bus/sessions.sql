-- name: by_pid
SELECT * FROM agents WHERE pid = :pid AND status = 'live' AND kind = 'session' ORDER BY number DESC;

-- name: hosts_without_a_pid
SELECT DISTINCT host FROM agents WHERE pid IS NULL AND status = 'live' AND kind = 'session' AND hooked;

-- name: aliases
SELECT alias FROM aliases WHERE agent_id = :agent_id;

-- name: free_pane
UPDATE agents SET pane = NULL WHERE pane = :pane AND tmux IS :tmux AND kind = 'script';

-- name: merge
-- Gives all that one agent has to another. A key that both have used stays with the survivor.
UPDATE OR IGNORE messages SET to_agent = :survivor WHERE to_agent = :merged;
UPDATE messages SET to_agent = :survivor, key = NULL WHERE to_agent = :merged;
UPDATE OR IGNORE messages SET from_agent = :survivor WHERE from_agent = :merged;
UPDATE messages SET from_agent = :survivor, key = NULL WHERE from_agent = :merged;
UPDATE children SET agent_id = :survivor WHERE agent_id = :merged;
UPDATE children SET parent = :survivor WHERE parent = :merged;
UPDATE OR IGNORE aliases SET agent_id = :survivor WHERE agent_id = :merged;
UPDATE OR IGNORE members SET agent_id = :survivor WHERE agent_id = :merged;
UPDATE OR IGNORE reservations SET agent_id = :survivor WHERE agent_id = :merged;
INSERT OR IGNORE INTO aliases VALUES (:merged, :survivor);
DELETE FROM tallies WHERE mailbox = :merged;
DELETE FROM agents WHERE agent_id = :merged;
