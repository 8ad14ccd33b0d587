-- name: asked
SELECT id FROM messages INDEXED BY sent
WHERE from_agent = :child AND id > :job AND ts >= :since AND kind = 'request';

-- name: has_work_under_way
SELECT 1 FROM messages AS own INDEXED BY sent
WHERE from_agent = :child AND id > :job AND ts >= :since AND kind = 'delegate'
    AND status = 'claimed' AND holder != 'human'
    AND NOT EXISTS (SELECT 1 FROM candidates WHERE job = own.id AND state = 'waiting')
LIMIT 1;

-- name: answers
SELECT id FROM messages INDEXED BY received
WHERE to_agent = :child AND id > :id AND from_agent IN (:recipient, 'human') AND via IS NOT 'withheld'
    AND (kind != 'reply' OR reply_to = :id)
ORDER BY id LIMIT 3;

-- name: add
INSERT OR REPLACE INTO questions SELECT value, :job, 1 FROM carray(:ids);

-- name: parking
SELECT job, message FROM questions INDEXED BY parking CROSS JOIN messages ON id = job
WHERE is_parking AND via = 'parked' ORDER BY message;

-- name: close
UPDATE questions SET is_parking = 0 WHERE job = :job AND is_parking;

-- name: of_job
SELECT message FROM questions WHERE job = :job ORDER BY message DESC LIMIT 5;
