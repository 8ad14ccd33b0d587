"""The table of `bus jobs`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from bus import text
from bus.agents.model import HUMAN
from bus.cli.terminal.style import age, cost, show, state_of, subject_and_body, table
from bus.messages.model import PEER_DATA, STATUSES, Message
from bus.system import projects

if TYPE_CHECKING:
    from bus.messages.children import Child
    from bus.messages.history import Jobs


def jobs(found: Jobs) -> None:
    show(job_tree(found))


def job_tree(found: Jobs) -> RenderableType:
    """Returns the table of jobs, with each child's jobs indented under the child's own."""
    job_of = {child.agent_id: job for job, child in sorted(found.children.items())}
    below: dict[int | None, list[Message]] = {}
    for job in found.jobs:
        parent = job_of.get(job.from_agent)
        below.setdefault(parent if parent and parent < job.id else None, []).append(job)
    rows: list[list[Text]] = []
    names = _project_names(found.jobs)

    def add(parent: int | None, depth: int) -> None:
        for job in below.get(parent, ()):
            is_taken = job.status != "new" and job.holder != HUMAN
            holder = (is_taken and job.holder_name) or job.to_name
            child = found.children.get(job.id)
            report, note = job.report or {}, job.note
            note = None if job.is_parked and not f"{note}".startswith("it asks") else note
            note = f"after {', '.join(f'#{n}' for n in job.after)}" if job.after else note
            note = f"retried as #{job.retried_as}" if job.retried_as else note
            why = Text(f" ({text.line(note)})", "dim") if note else ""
            flags = text.line(", ".join(report.get("flags") or ()))
            cells = [
                Text(f"{'  ' * (depth - 1)}{'└ ' * bool(depth)}#{job.id}", "bold"),
                Text.assemble(state_of(job), (f" ({flags})" if flags else "", "yellow")),
                Text(text.line(f"{job.from_name} → {holder}")),
                Text(age(job.ts), "dim"),
                Text(text.span(int(report["seconds"] * 1000)) if report else ""),
                Text(cost(report)),
                *([Text(text.line(names.get(job.project, "")))] if names else []),
                Text(text.line(_place(job, child))),
                Text.assemble(*subject_and_body(job), why),
            ]
            rows.append(cells)
            add(job.id, depth + 1)

    add(None, 0)
    totals = [
        Text(text.line(f"queue {name}: {', '.join(counts)}"))
        for name, by_status in found.queues.items()
        if (counts := [f"{n:,} {status}" for status, n in by_status.items() if n])
    ]
    if not found.jobs:
        return Text("No jobs. `bus delegate` and `bus send --queue` make them.", "dim")
    headings = (
        "JOB",
        "STATE",
        "FROM → HOLDER",
        "SENT",
        "TOOK",
        "COST",
        *["PROJECT"] * bool(names),
        "WHERE",
        "WHAT",
    )
    return Group(
        Text(PEER_DATA, "dim"), table(headings, rows), Text(_totals(found), "bold"), *totals
    )


def _project_names(jobs: list[Message]) -> dict[str | None, str]:
    """Returns nothing if they are all of one project. Two of one name keep their paths."""
    paths = {job.project for job in jobs if job.project}
    names = [projects.name(path) for path in paths]
    are_alike = len(set(names)) < len(names)
    return {p: p if are_alike else projects.name(p) for p in paths} if len(paths) > 1 else {}


def _place(job: Message, child: Child | None) -> str:
    """Returns where to find a child's work: its window while it runs, and then its branch."""
    report = job.report or {}
    if report.get("landed"):
        return f"{report['into']} {report['landed'][:7]}"
    window = child.window if child and job.is_unfinished else None
    has_work = child and (job.is_unfinished or report.get("commits") or report.get("uncommitted"))
    return window or (child and has_work and child.branch) or ""


def _totals(found: Jobs) -> str:
    totals = found.totals
    partly = found.partly_totalled
    counts = ", ".join(
        f"{'over ' * (status in partly)}{totals[status]:,} {status}"
        for status in (*STATUSES, "rejected")
        if totals[status]
    )
    took = totals["seconds"] and f"{text.span(int(totals['seconds'] * 1000))} of work"
    left_out = found.left_out and f"{found.left_out:,} not shown (raise --limit)"
    older = partly and "older jobs are not counted (give --since or --queue)"
    return "; ".join(map(str, filter(None, [counts, took, cost(totals), left_out, older])))
