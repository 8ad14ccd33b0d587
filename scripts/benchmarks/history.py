"""Fills a database with 29 days of traffic, by bulk SQL."""

import json
import time

import apsw

from scripts.benchmarks.hook_trials import InstalledSession
from tests.support.home import Home

DAYS = 29  # Just short of what is pruned.
OLDEST_WORD = "aardvark"

# In each 20: 8 notifies (one with a key), 3 requests with their replies, a delegated job with its
# outcome, 3 queue jobs, and one that was withdrawn or expired. A few agents send most of it.
_FINISHED = """
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :count),
slots AS (
    SELECT n, n % 20 AS slot, n % 20 IN (9, 11, 13, 15) AS is_answer,
           :now - :span + n * (:span / :count) AS ts,
           (n / 2 * 7919) % 1009 AS a, (n / 2 * 104729) % 997 AS b
    FROM numbers),
people (number, agent_id) AS MATERIALIZED (SELECT key, value FROM json_each(:agents)),
pairs AS (
    SELECT *, a * a * a * :people / (1009 * 1009 * 1009) AS one,
           b * b * b * :people / (997 * 997 * 997) AS other,
           slot IN (16, 17, 18) AS is_queued
    FROM slots)
INSERT INTO messages (id, ts, from_agent, to_agent, kind, status, lane, reply_to, thread, outcome,
                      key, deliveries, holder, claimed_at, read_at, answered_at, ended_at,
                      subject, body)
SELECT n, ts, sender.agent_id, iif(is_queued, :queue, recipient.agent_id),
       CASE WHEN is_answer THEN 'reply' WHEN slot IN (8, 10, 12) THEN 'request'
            WHEN slot = 14 OR is_queued THEN 'delegate' ELSE 'notify' END,
       CASE WHEN slot = 19 THEN iif(n % 40 = 19, 'cancelled', 'expired')
            WHEN n % 200 = 16 THEN 'failed' ELSE 'done' END,
       CASE WHEN slot = 15 THEN 6 WHEN is_answer THEN 4
            WHEN slot = 14 OR is_queued THEN 5 ELSE 3 END,
       iif(is_answer, n - 1, NULL), iif(is_answer, n - 1, NULL), iif(slot = 15, 'done', NULL),
       iif(slot = 7, 'key-' || n, NULL), slot != 19, iif(slot = 19, NULL, recipient.agent_id),
       iif(slot = 19, NULL, ts), iif(slot = 19, NULL, ts),
       iif(slot IN (8, 10, 12, 14), ts, NULL), ts,
       iif(n % 3, NULL, 'About change ' || n),
       iif(n = 1, :oldest, printf('Message %d. %.*c', n, iif(n % 50, 20 + a % 200, 3000), 'x'))
FROM pairs
CROSS JOIN people AS sender ON sender.number = iif(is_answer, other, one)
CROSS JOIN people AS recipient ON recipient.number = iif(is_answer, one, other)
"""

# Some requests to agents that have since exited were never answered.
_UNANSWERED = """
UPDATE messages SET answered_at = NULL
WHERE kind = 'request' AND id % 100 = 8
    AND to_agent IN (SELECT agent_id FROM agents WHERE status = 'dead')
"""

_UNREAD = """
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :count)
INSERT INTO messages (ts, from_agent, to_agent, kind, lane, body)
SELECT :now, :sender, :to ->> (n % json_array_length(:to)), :kind, :lane, 'Unread ' || n
FROM numbers
"""


def fill(home: Home, *, messages: int, unread: int, agents: int) -> None:
    """The agents that the trials use must exist already. They are the busiest."""
    with home.api("peer") as bus:
        bus.join("backlog")  # Joining makes the queue.
        bus.leave("backlog")
        busiest = [agent.name for agent in bus.agents() if agent.name != "human"]
    others = [f"agent-{number}" for number in range(agents - len(busiest))]
    live, rest = others[: len(others) // 10], others[len(others) // 10 :]
    for name in live:
        InstalledSession(home, name)
    home.register(*rest)
    for name in rest[len(rest) // 4 :]:
        home.sql("UPDATE agents SET kind = 'session', status = 'dead' WHERE name = ?", name)
    ids = dict(home.sql("SELECT name, agent_id FROM agents"))
    ((queue,),) = home.sql("SELECT agent_id FROM agents WHERE kind = 'queue'")

    now = int(time.time() * 1000)
    connection = apsw.Connection(str(home.db))
    connection.pragma("cache_size", -400_000)
    with connection:
        everyone = [ids[name] for name in busiest + others]
        values = {"now": now, "span": DAYS * 86_400_000, "count": messages, "queue": queue}
        values |= {"agents": json.dumps(everyone), "people": len(everyone), "oldest": OLDEST_WORD}
        connection.execute(_FINISHED, values)
        connection.execute(_UNANSWERED)
        for tenths, to, kind, lane in (
            (4, [queue], "delegate", 5),
            (3, [ids["swamped"]], "notify", 3),
            (2, [ids["behind"]], "notify", 1),
            (1, [ids[name] for name in others], "request", 3),
        ):
            values = {"count": unread * tenths // 10, "now": now, "sender": ids["peer"]}
            connection.execute(_UNREAD, values | {"to": json.dumps(to), "kind": kind, "lane": lane})
    connection.pragma("wal_checkpoint", "truncate")
    connection.close()
    counted = "SELECT sum(total), sum(total) FILTER (WHERE status = 'new') FROM tallies"
    assert home.sql(counted) == [(messages + unread, unread)]
