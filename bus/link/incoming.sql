-- name: by_origin
SELECT message FROM crossings WHERE machine = :machine AND origin = :origin;

-- name: partial
SELECT partial FROM machines WHERE name = :machine;

-- name: received
UPDATE machines SET landed = :number, landed_crc = :crc, partial = :partial WHERE name = :machine;
