-- name: here
SELECT * FROM link;

-- name: machine
SELECT name, life, heard_at, forgotten_at, packed, confirmed, confirmed_crc, landed, landed_crc
FROM machines WHERE name = :machine;

-- name: origin
SELECT origin FROM crossings WHERE message = :message;

-- name: machines
SELECT name, life, heard_at, forgotten_at, packed, confirmed, confirmed_crc, landed, landed_crc
FROM machines ORDER BY name;
