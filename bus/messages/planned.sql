-- name: add
INSERT OR REPLACE INTO planned VALUES (:project, :queue, :key, :job, :title, :own_text, :whole_text, :names, :redo);

-- name: redo
UPDATE planned SET redo = :words WHERE job = :job;

-- name: of_queue
SELECT key, job, title, own_text, whole_text, names, redo FROM planned WHERE project = :project AND queue = :queue ORDER BY job;

-- name: forget
DELETE FROM planned WHERE project = :project AND queue = :queue;

-- name: follow
UPDATE planned SET job = :retry WHERE job = :job;

-- name: has
SELECT 1 FROM planned WHERE job = :job;

-- name: unread_outcomes
SELECT own.id FROM messages AS own INDEXED BY waiting JOIN messages AS job ON job.id = own.reply_to
WHERE own.to_agent = :sender AND own.status = 'new' AND own.lane = 0 AND own.outcome IS NOT NULL
    AND job.to_agent IN (:queue, 'bus') AND job.project = :project;

-- name: naming
SELECT later.job FROM planned AS own JOIN planned AS later USING (project, queue), json_each(later.names)
WHERE own.job = :job AND value = own.key
UNION
SELECT id FROM messages
WHERE id > :job AND instr(',' || after_ids || ',', ',' || :job || ',') AND retried_as IS NULL
    AND id NOT IN (SELECT job FROM planned);

-- name: note_branch
INSERT OR REPLACE INTO landing_branches VALUES (:project, :branch, :queue, :source, :now, :ending);

-- name: branches
SELECT branch, queue, source, ending FROM landing_branches WHERE project = :project ORDER BY ts DESC;

-- name: latest_branches
SELECT project, branch, max(ts) FROM landing_branches GROUP BY 1, 2 ORDER BY 3 DESC LIMIT :limit;

-- name: lands
SELECT 1 FROM landing_branches WHERE project = :project AND queue = :queue;
