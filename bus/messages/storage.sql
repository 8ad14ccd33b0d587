-- name: insert
INSERT INTO messages (ts, from_agent, to_agent, kind, lane, priority, reply_to, thread, outcome,
                      key, latest, expires_at, tries, timeout, subject, body, after_ids, origin, project, parent)
VALUES (:now, :sender, :recipient, :kind, :lane, :priority, :reply_to, :thread, :outcome,
        :key, :latest, :expires_at, :tries, :timeout, :subject, :body, :after_ids, :origin, :project, :parent);

-- name: parent
-- The job in the sender's hands that a new one follows up, or else the one that it took last.
SELECT id FROM (
    SELECT id, claimed_at FROM messages INDEXED BY held
    WHERE holder = :sender AND status = 'claimed' AND via IN ('held', 'hook', 'lease', 'shell')
        AND kind = 'delegate' LIMIT 100)
ORDER BY id IS :reply_to DESC, claimed_at DESC, id DESC LIMIT 1;

-- name: origin
SELECT origin FROM messages WHERE id = :id;

-- name: by_id
SELECT * FROM mail WHERE id = :id;

-- name: by_ids
SELECT * FROM mail WHERE id IN carray(:ids) ORDER BY id;

-- name: outcomes
SELECT * FROM mail WHERE id IN (SELECT id FROM messages WHERE reply_to IN carray(:ids) AND outcome IS NOT NULL)
ORDER BY reply_to;

-- name: by_key
-- A queue's keys are each for one project. A job that is older than projects has its key in all.
SELECT id FROM messages WHERE from_agent = :sender AND key = :key AND to_agent = :recipient
    AND (to_agent NOT GLOB 'queue:*' OR project IS NULL OR project = :project)
ORDER BY project IS NULL;

-- name: works_for
-- A job that the sender holds from the recipient.
SELECT id FROM messages INDEXED BY held
WHERE holder = :sender AND status = 'claimed' AND kind = 'delegate' AND from_agent = :recipient LIMIT 1;
