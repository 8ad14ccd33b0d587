"""Says a review: for a terminal or an agent, for a pull request, and in one line for a phone."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from bus import text
from bus.workers.morning.account import Review

_WAITS, _KEPT = "Waits for you", "Kept worktrees"
_ENDED = ("done", "rejected", "failed", "expired", "cancelled")


def _ids(numbers: list[int]) -> str:
    more = f" and {len(numbers) - 5:,} more" if len(numbers) > 5 else ""
    return ", ".join(f"#{number}" for number in numbers[:5]) + more


def _sections(review: Review) -> Iterator[tuple[str, Sequence[tuple[int | None, str]]]]:
    """Yields each title, with its lines and the job that each is about."""
    by_id = {job["id"]: job for job in review.jobs}

    def about(number: int, words: str) -> tuple[int, str]:
        return number, f"{text.line(by_id.get(number, {}).get('subject', ''), 50)}: {words}"

    def landed(job: dict[str, Any]) -> tuple[int, str]:
        size = f" (+{job['insertions']} -{job['deletions']})" if job["landed"] else ""
        size += ", unsigned" * job["unsigned"]
        flags = (
            f' [{name}] {", ".join(flag["files"][:3])} "{text.line(flag["reason"], 120)}"'
            for name, flag in job["flags"].items()
        )
        return job["id"], text.line(job["subject"], 60) + size + "".join(flags)

    if tip := review.tip:
        lines = [*tip["output"].splitlines()[-6:], *filter(None, [tip.get("hint")])]
        yield "The check fails on this branch", [(None, line) for line in lines]
    yield _WAITS, [about(w["job"], f"it {w['why']}; `{w['command']}`") for w in review.waits]
    failures = [
        about(
            f["job"], f["why"] + (f"; it holds up {_ids(f['holds_up'])}" if f["holds_up"] else "")
        )
        for f in review.failures
    ]
    yield "Failed", failures
    done = [job for job in review.jobs if job["status"] == "done"]
    yield "Done, with a flag", [landed(job) for job in done if job["flags"]]
    yield "Landed", [landed(job) for job in done if not job["flags"]]
    rejected = [job for job in review.jobs if job["status"] == "rejected"]
    yield "Rejected", [about(job["id"], job["note"] or "no reason was given") for job in rejected]
    kept = [f"{each['folder']} alone has {', '.join(each['paths'][:5])}" for each in review.kept]
    yield _KEPT, [(None, words) for words in kept]


def headline(review: Review) -> str:
    totals, jobs = review.totals, review.jobs
    flagged = sum(job["status"] == "done" and bool(job["flags"]) for job in jobs)
    waiting = len({each["job"] for each in review.waits})
    counts = {
        "done" + (f" ({flagged:,} flagged)" if flagged else ""): totals.get("done", 0),
        **{status: totals.get(status, 0) for status in _ENDED[1:]},
        "waiting for you": waiting,
        "to do": max(0, sum(job["status"] not in _ENDED for job in jobs) - waiting),
    }
    said = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    tokens = totals["tokens"] and text.count(int(totals["tokens"]), "token")
    cost = text.dollars(totals["cost_usd"]) if totals["cost_usd"] else tokens
    parts = [f"{review.branch}: {said or 'nothing since it was last merged'}", cost]
    parts += ["its check fails"] * bool(review.tip)
    parts += [f"stopped early, as {text.line(review.stopped, 200)}"] if review.stopped else []
    return "; ".join(map(str, filter(None, parts)))


def plain(review: Review, most: int | None = None) -> str:
    """`most` is how many lines a section may have."""
    lines = []
    for title, rows in _sections(review):
        lines += [title] if rows else []
        lines += [f"  {f'#{job} ' if job else ''}{text.line(row, 400)}" for job, row in rows[:most]]
        lines += [f"  and {len(rows) - most:,} more"] if most and len(rows) > most else []
    steps = ["`bus review --job N` shows one job, and `bus reject N` takes it out."]
    steps += [f"Then: `git merge {review.branch}`"] * (not review.tip)
    has_work = any(job["landed"] for job in review.jobs)
    return "\n".join([*lines, f"{headline(review)}.", *[" ".join(steps)] * has_work])


def markdown(review: Review) -> str:
    """A forge would link "#3" to its own issue, and act on what a child has written."""

    def escaped(words: str) -> str:
        words = re.sub(r"#(\d+)", r"job \1", text.line(words, 400))
        return re.sub(r"([\\`*_\[\]<>&~|$!])", r"\\\1", words).replace("@", "@\u200b")

    lines = [f"**{escaped(headline(review))}**"]
    for title, rows in _sections(review):
        if rows and title not in (_WAITS, _KEPT):  # Those are of use only on this machine.
            lines += ["", f"### {title}", ""]
            lines += [f"- {f'Job {job}, ' if job else ''}{escaped(row)}" for job, row in rows]
    return "\n".join(lines)
