"""A pool with one child at a time, on the real Claude Code against a scripted model. The gap runs
from a job's `ended_at` to the start of the next child's host, with no worktree and no check."""

import re
import shlex
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psutil

from bus import Draft
from scripts.benchmarks.figures import Figure, median
from scripts.benchmarks.timing import ratio, rounds, spread
from tests.support.home import Home, wait_until
from tests.support.lab import Lab, bash

BACKLOG = 100_000
_POOL = ("bus", "work", "--queue", "night", "--max", "1")
_PLACES = {"headless": ["--headless"], "in tmux": []}
_REQUESTS_FOR_A_JOB = 2  # One calls `bus reply`, and one ends the turn.


@contextmanager
def _lab(root: Path) -> Iterator[Lab]:
    """Each child notes the time of its launch, adds a file if it has a worktree, and replies."""
    with closing(Lab(root)) as lab:
        lab.bus("install", "claude")
        host = lab.root / "bin" / "claude"
        real, launches = (shlex.quote(str(p)) for p in (host.resolve(), lab.root / "launches"))
        host.unlink()
        host.write_text(
            f'#!{lab.env["SHELL"]}\n[ -z "$BUS_CHILD" ] || echo "$EPOCHREALTIME" >> {launches}\n'
            f'[ ! -f .git ] || echo done > job-$$\nexec {real} "$@"\n'
        )
        host.chmod(0o700)
        lab.when(
            "> TASK", lambda r: bash(f"bus reply {re.search(r'#([0-9]+) job', r.new_text)[1]} ok")
        )
        yield lab


def _load(lab: Lab, count: int, **fields: object) -> list[int]:
    with lab.api() as bus:
        return bus.post_many(Draft(queue="night", body="TASK", **fields) for _ in range(count))


def _gaps(root: Path, flags: list[str], waiting: int) -> list[float]:
    """`waiting` jobs are ready behind the last one that is timed, or as many as the queue holds."""
    with _lab(root) as lab:
        count = rounds(20) + 1
        jobs = _load(lab, min(count + waiting, BACKLOG))[:count]
        pool = lab.spawn(*_POOL, *flags, stdout=subprocess.PIPE)
        for job in jobs:
            ending = next(line for line in pool.stdout if re.search('"done"|"failed"|"end"', line))
            assert '"event":"done"' in ending and f'"job":{job},' in ending, ending
        pool.terminate()
        pool.communicate(timeout=60)
        launches = [float(at) * 1000 for at in (lab.root / "launches").read_text().split()]
        return [
            at - lab.show(job).ended_at for job, at in zip(jobs, launches[1:count], strict=False)
        ]


def _requests_added(root: Path, place: str) -> Figure:
    with _lab(root) as lab:
        start = "git init -q && git -c user.name=B -c user.email=b@b commit -qm x --allow-empty"
        assert lab.run("sh", "-c", start).returncode == 0
        jobs = _load(lab, rounds(5))
        gate = ("--check", "true", "--into", "night", "--until-empty")
        done = lab.run(*_POOL, *gate, *_PLACES[place], timeout=300)
        assert done.returncode == 0, (done.stdout, done.stderr)
        assert all(lab.show(job).report["check"]["passed"] for job in jobs)
        counts = Counter(request.session_id for request in lab.turns())
        assert len(counts) == len(jobs)
    added = max(counts.values()) - _REQUESTS_FOR_A_JOB
    name = f"Model requests added to a job that passes its check, {place}"
    return Figure(name, added, "", f"the most in {len(jobs)} jobs", at_most=0)


def _idle_pool(lab: Lab, waiting: int) -> psutil.Process:
    """Its jobs wait for one in another queue. With none, `--until-empty` would end it."""
    with lab.api() as bus:
        first = bus.enqueue("elsewhere", "TASK")
    _load(lab, waiting, after=[first.id])
    pool = lab.lines(*_POOL, "--headless", *(["--until-empty"] if waiting else []))
    assert '"serving"' in pool.next()
    return psutil.Process(pool.process.pid)


def _idle(root: Path) -> Iterator[Figure]:
    seconds = rounds(120)
    with ExitStack() as stack:
        labs = {n: stack.enter_context(_lab(root / f"idle-{n}")) for n in (0, 10, BACKLOG - 1)}
        pools = {waiting: _idle_pool(lab, waiting) for waiting, lab in labs.items()}
        time.sleep(3)
        before = {waiting: sum(pool.cpu_times()[:4]) for waiting, pool in pools.items()}
        time.sleep(seconds)
        for waiting, pool in pools.items():
            name = f"An idle pool, with {waiting:,} jobs that wait for another"
            used = (sum(pool.cpu_times()[:4]) - before[waiting]) * 60 / seconds
            yield Figure(f"{name}: CPU", used, "s/min", f"over {seconds} s", at_most=0.05)
            memory = sum(p.memory_info().rss for p in [pool, *pool.children(recursive=True)])
            yield Figure(f"{name}: RSS", memory / 1e6, "MB", at_most=60)
        for lab in labs.values():  # It was listening all along.
            [job] = _load(lab, 1)
            wait_until(lambda lab=lab, job=job: lab.show(job).status == "done", "the job", 60)


def measure(home: Home) -> Iterator[Figure]:
    gaps = {}
    for number, (place, flags) in enumerate(_PLACES.items()):
        gaps[place] = took = _gaps(home.root / f"gap-{number}", flags, 10)
        name = f"From a job's end to the next child's launch, {place}"
        yield Figure(name, median(took), "ms", f"{spread(took)}, n={len(took)}", at_most=100)
        yield _requests_added(home.root / f"added-{number}", place)
    behind = _gaps(home.root / "backlog", _PLACES["headless"], BACKLOG)
    yield ratio(f"That gap, with {BACKLOG:,} jobs in the queue / 10", behind, gaps["headless"], 1.3)
    yield from _idle(home.root)
