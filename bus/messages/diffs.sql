-- name: save
INSERT OR REPLACE INTO diffs SELECT id, :is_cut, :patch FROM messages WHERE id = :job;

-- name: of
SELECT substr(patch, 1, :most) AS patch, is_cut FROM diffs WHERE job = :job AND patch != '';
