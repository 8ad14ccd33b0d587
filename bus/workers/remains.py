"""What a pool leaves in its queue: the jobs that only the person can move, and other projects'."""

import os
from dataclasses import dataclass
from typing import Any

from bus import text
from bus.agents import registry
from bus.messages import candidates, dependencies, history, pools, questions, storage
from bus.messages.model import Projects
from bus.store.database import Store

_MOST_EXPLAINED = 50
_GONE = "left, though that folder is gone: move it back, or `bus cancel` each and send it again"


@dataclass
class Stuck:
    parked: list[int]
    held: list[int]
    blocked: list[int]
    """They wait for a job that is parked or held, or that no pool of its project serves."""

    def __len__(self) -> int:
        return len(self.parked) + len(self.held) + len(self.blocked)


def stuck(store: Store, queue: str, projects: Projects, patience: int = 0, began: int = 0) -> Stuck:
    """`patience` is the time that others are given: a running agent, to answer a question, and
    another project, to start its pool after this one `began`."""
    may_go_on = {
        job
        for job, asked in questions.still_open(store)
        if store.now - asked.ts < patience
        and (reader := registry.get(store, asked.to_agent)).kind != "human"
        and registry.is_running(reader)
    }
    for_approval = [candidate.job for candidate in candidates.waiting(store)]
    causes = [*for_approval, *history.not_running(store, None, "withheld")]
    causes += {*history.not_running(store, None, "parked")} - may_go_on
    if projects and store.now - began >= patience:
        for other, jobs in history.unfinished_elsewhere(store, queue, projects[0]).items():
            causes += [] if pools.would_take(store, queue, other) else jobs
    later = set(dependencies.all_after(store, causes))
    waiting = history.not_running(store, queue, "waiting", projects) if later else []
    own = [
        job.id
        for job in storage.get_all(store, for_approval, bare=True)
        if job.to_agent == queue and (job.project or "") in (projects or ())
    ]
    return Stuck(
        parked=sorted({*history.not_running(store, queue, "parked", projects)} - may_go_on),
        held=sorted([*history.not_running(store, queue, "withheld", projects), *own]),
        blocked=[job for job in waiting if job in later],
    )


def what_waits(store: Store, left: Stuck) -> list[dict[str, Any]]:
    """Returns each `job` that is parked or held, with `why`, and the `command` that moves it."""
    still_open, found = questions.still_open(store), list[dict[str, Any]]()
    for job in [*left.parked, *left.held][:_MOST_EXPLAINED]:
        asked = [
            {
                "job": job,
                "why": f"asks: {question.preview(300)}",
                "command": questions.how_to_answer(question),
                "question": question.id,
            }
            for parked, question in still_open
            if parked == job
        ]
        held = "needs your approval", f"bus approve {job}"
        why, command = held if job in left.held else ("is parked", "bus board")
        found += asked or [{"job": job, "why": why, "command": command}]
    return found


def elsewhere(store: Store, queue: str, project: str | None) -> list[dict[str, Any]]:
    """Returns each other `project` with unfinished jobs, their `count` and the first `jobs`."""
    return [
        {"project": other, "count": len(jobs), "jobs": jobs[:_MOST_EXPLAINED]}
        for other, jobs in history.unfinished_elsewhere(store, queue, project).items()
    ]


def is_gone(other: dict[str, Any]) -> bool:
    return not os.path.isdir(other["project"])


def in_words(others: list[dict[str, Any]]) -> list[str]:
    return [
        f"{text.count(each['count'], 'job')} of {text.line(each['project'])} "
        f"({text.line(', '.join(f'#{job}' for job in each['jobs']), 60)}) "
        + (_GONE if is_gone(each) else "left for a pool there")
        for each in others
    ]
