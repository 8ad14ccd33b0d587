"""bus's own time for a job, with a check that does nothing, in a small and a huge checkout."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, closing

from bus.messages import candidates
from scripts.benchmarks.figures import Figure
from scripts.benchmarks.timing import run
from tests.landing.rig import LINE, Desk
from tests.support.home import Home

_BATCH = 4


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _steps(desk: Desk, files: int) -> Iterator[tuple[str, float]]:
    stream = "blob\nmark :1\ndata 0\ncommit refs/heads/main\ncommitter B <b@b> 1 +0000\ndata 0\n"
    stream += "from refs/heads/main^0\n"
    stream += "".join(f"M 100644 :1 {n % 30}/{n % 990}/{n}\n" for n in range(files))
    desk.sh("git fast-import --quiet; git reset -q --hard", input=stream)
    desk.set(check="true")
    desk.do("touch first")  # It makes staging.
    jobs = []
    yield "A worktree", _seconds(lambda: jobs.append(desk.job("echo edit > 0/0/0")))
    jobs += [desk.job(f"echo edit > {n}/{n}/{n}") for n in range(1, _BATCH + 2)]
    first, second, *others = jobs
    yield "Handing in", _seconds(first.hand_in)
    desk.land(), second.hand_in()
    yield "Landing on a tip that has moved", _seconds(desk.land)
    for job in others:
        job.hand_in()
    yield f"Landing a batch of {_BATCH}", _seconds(desk.land)
    assert all(job.state == "done" for job in jobs)
    yield "Removing a worktree", _seconds(first.tidy)
    yield "`review --job`", run(desk.home, "bus", "review", "--job", second.id)[0] / 1000
    yield "`reject`", run(desk.home, "bus", "reject", second.id)[0] / 1000


def measure(home: Home) -> Iterator[Figure]:
    for files in (1000, 100_000):
        with closing(Home(home.root / f"{files}")) as own, own.api() as bus, chdir(own.project):
            os.environ["HOME"] = str(own.home)
            with bus.store.signals.listen(candidates.topic(LINE), candidates.LANDER):
                for name, took in _steps(Desk(own, bus), files):
                    yield Figure(f"{name}, among {files:,} files", took, "s")
