"""Loading a plan, a review of landed jobs, and what the sandbox adds to a command. The plan's
check fails, so that no child starts. The review's jobs are written straight into the database."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import chdir

from bus.workers.commands import Runner
from bus.workers.confinement.rules import Rules
from scripts.benchmarks.figures import Figure, median
from scripts.benchmarks.timing import interleave, ratio, rounds, run
from tests.support.home import Home
from tests.workers.project import Project

_REVIEWED = 1000


def _load(home: Home, jobs: int) -> float:
    """Half of them run side by side, in two groups."""
    group = "## Group\n" + "".join(f"- [ ] [P] Job {n}\n" for n in range(jobs // 4))
    (home.project / f"plan-{jobs}.md").write_text(group * 2 + "- [ ] In turn\n" * (jobs // 2))
    began = time.perf_counter()
    pool = home.lines("bus", "work", f"plan-{jobs}.md", "--headless", "--check", "false")
    assert '"loaded"' in pool.next(120)
    took = (time.perf_counter() - began) * 1000
    pool.process.wait()
    return took


def _land(project: Project, branch: str) -> None:
    """Gives each job of the queue a commit on the branch, and the report of a landing."""
    home, commit = project.home, "commit refs/heads/{0}\ncommitter B <b@b> 1 +0000\ndata 0\n"
    stream = (
        f"reset refs/heads/{branch}\nfrom refs/heads/main\n" + commit.format(branch) * _REVIEWED
    )
    project.sh("git fast-import --quiet", input=stream)
    jobs = home.sql("SELECT id FROM messages WHERE to_agent = ?", f"queue:{branch}")
    for (job,), landed in zip(
        jobs, project.sh(f"git rev-list main..{branch}").split(), strict=True
    ):
        report = {"into": branch, "landed": landed, "cost_usd": 1, "check": {"output": "x" * 4000}}
        ending = "status = 'done', via = NULL, ended_at = 1, report = ?"
        home.sql(f"UPDATE messages SET {ending} WHERE id = ?", json.dumps(report), job)


def measure(home: Home) -> Iterator[Figure]:
    project = Project(home)
    large, small = _load(home, 10_000), _load(home, _REVIEWED)
    yield ratio("Loading a plan of 10,000 jobs / 1,000", [large], [small], 10)
    _land(project, f"plan-{_REVIEWED}")
    assert "1,000 done" in home.run("bus", "review").stdout

    def check(rules: Rules | None) -> float:
        began = time.perf_counter()
        assert Runner(home.env, 60_000, rules=rules).run("true", str(project.scratch)).passed
        return (time.perf_counter() - began) * 1000

    trials = {
        "review": lambda: run(home, "bus", "review")[0],
        "bare": lambda: run(home, sys.executable, "-c", "pass")[0],
        "confined": lambda: check(Rules(str(home.project), str(home.db))),
        "free": lambda: check(None),
    }
    with chdir(home.project):
        took = interleave(trials, rounds(30))
    yield ratio("`review` of 1,000 jobs / bare Python", took["review"], took["bare"], 15)
    added = median(took["confined"]) - median(took["free"])
    yield Figure("What the sandbox adds to a command", added, "ms", at_most=100)
