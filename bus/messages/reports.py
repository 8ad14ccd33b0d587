"""What bus measures of a child's job, and the lines that say it in an outcome."""

from __future__ import annotations

from bus import text
from bus.fast import json
from bus.store.database import array, queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from bus.store.database import Store

SQL = queries(__file__)

AMOUNTS = ("seconds", "tokens", "cost_usd")

_MOST_REPLIES, _LONGEST_REPLY = 20, 2000


def of(store: Store, job: int) -> dict[str, Any]:
    report: dict[str, Any] = json.loads(store.value(SQL["of"], id=job) or "{}")
    return report


def update(store: Store, message_id: int, **fields: object) -> None:
    report = json.dumps(of(store, message_id) | _storable(fields))
    store.run(SQL["set"], id=message_id, report=report)


def _storable(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _storable(each) for name, each in value.items()}
    if isinstance(value, list):
        return [*map(_storable, value)]
    return text.storable(value) if isinstance(value, str) else value


def add(store: Store, job: int, **amounts: float) -> None:
    """Adds to the figures that count over all of a job's tries."""
    before = of(store, job)
    update(store, job, **{k: round(before.get(k, 0) + more, 6) for k, more in amounts.items()})


def spent(store: Store, jobs: list[int]) -> dict[int, dict[str, float]]:
    """Returns the amounts that are known of each job, with those of the jobs that it retries."""
    return {
        job: {
            name: round(sum_, 6)
            for name, sum_ in zip(AMOUNTS, sums, strict=True)
            if sum_ is not None
        }
        for job, *sums in store.rows(SQL["spent"], ids=array(jobs))
    }


def add_reply(store: Store, job: int, words: str) -> None:
    """Keeps the start of each of a child's replies, of which only the last is the outcome."""
    replies = [*of(store, job).get("replies", ()), words[:_LONGEST_REPLY]]
    update(store, job, replies=replies[-_MOST_REPLIES:])


def summary(report: dict[str, Any], worktree: str | None) -> str:
    """Returns a line on the work and a line on its cost, or whichever there is."""
    lines = ("; ".join(filter(None, facts)) for facts in (_work(report, worktree), _cost(report)))
    return "\n".join(f"({line}.)" for line in lines if line)


def _work(report: dict[str, Any], worktree: str | None) -> list[str | None]:
    check, branch, left = report.get("check"), report.get("branch"), report.get("uncommitted")
    facts, folder = [check and _verdict(check)], f", in {worktree}" if worktree else ""
    for name, flag in (report.get("flags") or {}).items():
        files = f" ({text.line(', '.join(flag['files']), 300)})" if flag["files"] else ""
        facts.append(f"flagged {name}{files}, with the reason: {text.line(flag['reason'], 300)}")
    if reviews := report.get("reviews"):
        facts.append(f"its reviewer {reviews[-1]['verdict']} it in round {len(reviews)}")
    if report.get("commits"):
        size = (
            f"{text.count(report['files'], 'file')}, +{report['insertions']} -{report['deletions']}"
        )
        landed = report.get("landed") and f"landed on {report['into']} as {report['landed'][:10]}"
        place = landed or f"on branch {branch}{folder}"
        facts.append(f"{text.count(report['commits'], 'commit')} ({size}) {place}")
    elif report.get("into") and "commits" in report and not left:
        facts.append(f"nothing to land on {report['into']}")
    elif branch and "commits" in report:
        facts.append(f"no commits on branch {branch}" + (folder if left else ""))
    elif branch:
        facts.append(f"its branch is {branch}{folder}")
    if (rejected := report.get("rejected")) and rejected["commit"]:
        facts.append(f"then rejected, and taken out by {rejected['commit'][:10]}")
    facts += ["unsigned, since signing needed you or failed"] if report.get("unsigned") else []
    where = f", but kept in {worktree}" if worktree else ""
    kept = report.get("kept") or {}
    lists = {
        "left uncommitted": left,
        f"ignored by git, so not landed{where}" if report.get("into") else "ignored by git": (
            report.get("ignored")
        ),
        "still running, since bus could not end or claim": report.get("left_running"),
        "not copied from the checkout": report.get("not_copied"),
        f"{kept.get('folder')} is kept, since only it has": kept.get("paths"),
    }
    return facts + [f"{what}: {text.line(', '.join(p), 300)}" for what, p in lists.items() if p]


def _verdict(check: dict[str, Any]) -> str:
    if check.get("unchecked"):
        return "unchecked, since the person completed it"
    words = "the check passed" if check["passed"] else "the check failed"
    words += f" in round {check['rounds']}" if check["rounds"] > 1 else ""
    is_broken = check.get("base_fails") and not check["passed"]
    return words + (", and fails on the base too" if is_broken else "")


def _cost(report: dict[str, Any]) -> list[str | None]:
    denied = report.get("denied")
    return [
        text.span(int(report["seconds"] * 1000)) if report.get("seconds", 0) >= 1 else None,
        text.count(report["tokens"], "token") if report.get("tokens") else None,
        text.dollars(report["cost_usd"]) if "cost_usd" in report else None,
        denied and f"refused permission for {text.line(', '.join(denied), 300)}",
    ]
