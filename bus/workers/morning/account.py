"""The account of the work on one branch since it was last merged. Each job stands in it once."""

from dataclasses import dataclass
from typing import Any

from bus import dialogs, text
from bus.errors import NotFoundError
from bus.fast import json
from bus.messages import planned, reports
from bus.store.database import Store, queries
from bus.system import git, projects
from bus.workers import private, remains

SQL = queries(__file__)

_RECENT = 14 * 86_400_000
_MOST_BRANCHES = 10


@dataclass
class Review:
    project: str
    branch: str
    source: str
    """What it is to be merged into."""
    tip: dict[str, Any] | None
    """A first or last check that has failed where the branch still is: see `Worked.tip`."""
    stopped: str | None
    """Why its last pool stopped early."""
    jobs: list[dict[str, Any]]
    """Each has `id`, `key`, `subject`, `status`, `flags`, `landed`, and its cost over all tries."""
    waits: list[dict[str, Any]]
    """Each `job` that waits for the person, with `why`, and the `command` that moves it."""
    failures: list[dict[str, Any]]
    """Each cause: its `job`, `why`, and the jobs that it `holds_up`."""
    kept: list[dict[str, Any]]
    totals: dict[str, float]


def of_recent_nights(store: Store) -> list[Review]:
    """Returns one for each branch that a pool of any project has lately landed work on.

    git is run only in a project that bus's private files know, since a row can name any folder.
    """
    rows = planned.latest_branches(store, _MOST_BRANCHES)
    return [
        of(store, project, branch, project)
        for number, (project, branch, ts) in enumerate(rows)
        if (not number or store.now - ts < _RECENT) and private.knows_project(project)
    ]


def of(store: Store, folder: str, branch: str | None, project: str | None = None) -> Review:
    """Call it in a transaction."""
    project = project or projects.of(folder)
    served = planned.branches(store, project) if project else []
    if not (branch := branch or next((name for name, *_ in served), None)):
        raise NotFoundError("no pool has landed work in this project; name a branch, or `cd` there")
    own_rows = [row for row in served if row[0] == branch]
    queues = [queue for _, queue, _, _ in own_rows]
    _, _, source, ending = own_rows[0] if own_rows else ("", "", "HEAD", None)
    asking = ("rev-parse", "--verify", "--quiet", "--end-of-options")
    source = source if git.ask(folder, *asking, source) else "HEAD"
    has_it, ended = git.ask(folder, *asking, f"refs/heads/{branch}"), json.loads(ending or "{}")
    if not (has_it or queues):
        raise NotFoundError(f"this project has no branch {text.line(branch, 80)}; correct the name")
    rows = store.rows(SQL["jobs"], project=project, branch=branch, queues=json.dumps(queues))
    jobs = [job for job in _latest_tries(store, rows) if job.pop("into") in (None, branch)]
    last = max(jobs, key=lambda job: (bool(job["landed"]), job["ended_at"] or 0), default={})
    tip = has_it or last.get("landed")  # The branch may have been deleted.
    jobs = _since_the_last_merge(jobs, _unmerged(folder, f"{tip}", source) if tip else set())
    own = (f"{project}", "")
    stuck = [remains.stuck(store, queue, own) for queue in queues]
    totals: dict[str, float] = dict.fromkeys(reports.AMOUNTS, 0)
    for job in jobs:
        totals[job["status"]] = totals.get(job["status"], 0) + 1
        totals |= {name: round(totals[name] + job[name], 6) for name in reports.AMOUNTS}
    kept = [job.pop("kept") for job in jobs]
    waits = [each for left in stuck for each in remains.what_waits(store, left)]
    numbers = {job["id"] for job in jobs}
    for dialog in (each for each in dialogs.waiting(store) if each.job in numbers):
        why = f"is at a dialog: {text.line(dialog.call, 200)}"
        waits.append({"job": dialog.job, "why": why, "command": "bus approve"})
    for job in jobs:
        if (place := job.pop("checked_out")) and job["status"] == "checking":
            why = f"cannot land while {branch} is checked out in {place}"
            waits.append({"job": job["id"], "why": why, "command": "git switch -"})
    return Review(
        project=f"{project}",
        branch=branch,
        source=source.removeprefix("refs/heads/"),
        tip=failed if (failed := ended.get("tip")) and failed["commit"] == has_it else None,
        stopped=ended.get("stopped"),
        jobs=jobs,
        waits=waits,
        failures=_failures(jobs),
        kept=[each for each in kept if each and projects.of(each["folder"])],
        totals=totals,
    )


def _latest_tries(store: Store, rows: list[tuple[Any, ...]]) -> list[dict[str, Any]]:
    jobs, spent = [], reports.spent(store, [row[0] for row in rows])
    for number, key, subject, status, via, note, cause, ended_at, measured in rows:
        report = json.loads(measured or "{}")
        amounts = {**dict.fromkeys(reports.AMOUNTS, 0), **spent.get(number, {})}
        if not (report.get("dropped") or f"{status} {note}".startswith("cancelled replaced ")):
            state = {None: status, "held": "claimed", "assigned": "claimed"}.get(via, via)
            rejected = report.get("rejected")
            jobs.append(
                {
                    "id": number,
                    "key": key,
                    "subject": "(held mail)" if via == "withheld" else text.line(subject, 100),
                    "status": "rejected" if rejected else state,
                    "flags": report.get("flags") or {},
                    "into": report.get("into"),
                    "landed": report.get("landed"),
                    "reverted_by": rejected and rejected["commit"],
                    "unsigned": bool(report.get("unsigned")),
                    "note": rejected["why"] if rejected else note,
                    "failed_with": cause,
                    "ended_at": ended_at,
                    "kept": report.get("kept"),
                    "checked_out": report.get("checked_out"),
                    **{name: report.get(name, 0) for name in ("insertions", "deletions")},
                    **amounts,
                }
            )
    return jobs


def _unmerged(folder: str, tip: str, source: str) -> set[str]:
    """Returns the branch's commits that its source lacks."""
    sides = git.ask(
        folder, "rev-list", "--left-right", "--end-of-options", f"{source}...{tip}", "--"
    )
    own = {line[1:] for line in (sides or "").split() if line.startswith(">")}
    if own and "<" in f"{sides}":  # It may have been squashed or rebased.
        from bus.workers.worktrees import merged

        return set() if merged.has_all_of(folder, source, tip) else own
    return own


def _since_the_last_merge(jobs: list[dict[str, Any]], unmerged: set[str]) -> list[dict[str, Any]]:
    """A plan's failed job stays until it is done, or has left the plan."""
    gone = [job for job in jobs if job["landed"] and job["landed"] not in unmerged]
    merged_at = max((job["ended_at"] or 0 for job in gone), default=0)

    def is_news(job: dict[str, Any]) -> bool:
        if job["landed"]:
            return not unmerged.isdisjoint((job["landed"], job["reverted_by"]))
        is_open = not job["ended_at"] or (job["key"] and job["status"] == "failed")
        return bool(is_open or job["ended_at"] > merged_at)

    return [*filter(is_news, jobs)]


def _failures(jobs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    ended = [job for job in jobs if job["status"] in ("failed", "expired", "cancelled")]
    notes = {job["id"]: job["note"] or job["status"] for job in jobs}
    causes: dict[int, dict[str, Any]] = {}
    for job in ended:
        number = job["failed_with"] or job["id"]
        why = notes.get(number, "it ended before the last merge")
        cause = causes.setdefault(number, {"job": number, "why": why, "holds_up": []})
        cause["holds_up"] += [job["id"]] if job["failed_with"] else []
    return [*causes.values()]
