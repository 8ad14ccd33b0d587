-- name: add
INSERT INTO spending VALUES (:cap, :tokens, :cost_usd)
ON CONFLICT DO UPDATE SET tokens = tokens + :tokens, cost_usd = cost_usd + :cost_usd;

-- name: spent
SELECT tokens, cost_usd FROM spending WHERE cap = :cap;
