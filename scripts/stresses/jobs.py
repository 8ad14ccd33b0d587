"""Workers take jobs from one queue while they and the senders are killed."""

import time
from collections import Counter, defaultdict
from itertools import pairwise

from scripts.stresses.actors import POISON_EVERY
from scripts.stresses.herd import actor

SIZE = 10_000
SENDERS = 4


def run(herd, count):
    home, rng, workers = herd.home, herd.rng, min(16, 2 + count // 100)
    for number in range(SENDERS):
        home.register(f"sender{number}")
        herd.add(*actor("job_sender"), f"sender{number}", number, count, SENDERS)
    for number in range(workers):
        herd.add(*actor("worker"), f"worker{number}", "pid" if number % 2 else "lease")
    unfinished = "SELECT 1 FROM messages WHERE kind = 'delegate' AND status IN ('new', 'claimed')"
    give_up = time.monotonic() + 120 + count / 20
    while (senders := herd.running("job_sender")) or home.sql(unfinished):
        assert time.monotonic() < give_up, "the queue did not empty"
        time.sleep(rng.uniform(0, 0.3))
        herd.kill_one(senders if rng.random() < 0.3 else None)
        herd.tend()
    return f"{count:,} jobs for {workers} workers, {_audit(home, herd, count)}"


def _audit(home, herd, count):
    rows = home.sql("SELECT id, body, status, deliveries FROM messages WHERE kind = 'delegate'")
    jobs = {job: (int(body), status, tries) for job, body, status, tries in rows}
    assert sorted(number for number, _, _ in jobs.values()) == list(range(count))
    assert all(jobs[job][0] == number for number, job in herd.entries("accepted"))
    failed = {job for job, (_, status, _) in jobs.items() if status != "done"}
    assert failed == {
        job for (job,) in home.sql("SELECT reply_to FROM messages WHERE outcome = 'failed'")
    }
    assert failed >= {job for job, (number, _, _) in jobs.items() if number % POISON_EVERY == 7}

    assert all(jobs[job][2] == 3 for job in failed) and len(failed) <= 2 + count / 100

    claims, died_by = defaultdict(list), herd.died_by | dict(herd.entries("poisoned"))
    for job, *claim in herd.entries("took"):
        claims[job].append(claim)
    for job, held in claims.items():
        for (first, pid, _, until), (second, _, began, _) in pairwise(sorted(held)):
            has_ended = began >= min(until, died_by.get(pid, until), herd.died_by.get(pid, until))
            assert first < second and has_ended, f"#{job} had two holders at once"
    acks = herd.entries("acked")
    assert set(Counter(job for job, _ in acks).values()) == {1}
    assert all(jobs[job][1:] == ("done", attempt) for job, attempt in acks)
    assert not herd.entries("refused")
    again = sum(tries > 1 for _, _, tries in jobs.values())
    return (
        f"{count - len(failed):,} done, {len(failed)} visibly failed, "
        f"{again} tried again, {len(herd.entries('late'))} late reports refused"
    )
