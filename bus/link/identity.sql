-- name: renew_database_id
UPDATE link SET name = :name, former_life = life, life = :life, scanned = 0;
INSERT INTO link (name, life) SELECT :name, :life WHERE NOT EXISTS (SELECT 1 FROM link);
