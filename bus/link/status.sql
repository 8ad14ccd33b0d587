-- name: machines
-- Each known machine, as `MachineStatus`.
WITH mailboxes AS MATERIALIZED (
    SELECT substr(agent_id, instr(agent_id, '@') + 1) AS name,
        sum(kind = 'remote' AND status = 'live') AS agents,
        sum((SELECT count(*) FROM messages INDEXED BY waiting
            WHERE to_agent = agent_id AND status = 'new' AND id > (SELECT scanned FROM link))) AS unsent
    FROM agents WHERE kind IN ('remote', 'queue') AND instr(agent_id, '@') GROUP BY 1)
SELECT name, heard_at, heard_at < :away_before AS is_away,
    coalesce(agents, 0) AS agents, coalesce(unsent, 0) AS unsent,
    (SELECT coalesce(sum(letters), 0) FROM frames WHERE machine = name) AS in_transit
FROM machines LEFT JOIN mailboxes USING (name) WHERE forgotten_at IS NULL ORDER BY name;
