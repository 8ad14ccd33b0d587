-- name: add
INSERT INTO spending VALUES (:cap, :tokens, :cost_usd)
ON CONFLICT DO UPDATE SET tokens = tokens + :tokens, cost_usd = cost_usd + :cost_usd;

-- name: spent
SELECT coalesce(sum(tokens), 0), total(cost_usd) FROM spending WHERE cap BETWEEN :first AND :last;

-- name: prune
DELETE FROM spending WHERE cap BETWEEN :first AND :last;
