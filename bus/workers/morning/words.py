"""Says a review: for a terminal or an agent, for a pull request, and in one line for a phone."""

import re
import shlex
from typing import Any, NamedTuple

from bus import text
from bus.workers.morning.account import Review

TITLES = {
    "tip": "The check fails on this branch",
    "waits": "Waits for you",
    "failed": "Failed",
    "flagged": "Done, with a flag",
    "landed": "Landed",
    "unlanded": "Done, but nothing landed",
    "rejected": "Rejected",
    "kept": "Kept worktrees",
}
_ENDED = ("done", "rejected", "failed", "expired", "cancelled")


class Row(NamedTuple):
    words: str
    job: int | None = None
    subject: str = ""
    command: str | None = None
    question: int | None = None
    """The message that the person is to answer."""
    has_landed: bool = False

    def __str__(self) -> str:
        said = f"{self.words}; `{self.command}`" if self.command else self.words
        joint = " " if said.startswith(("(", "[")) else ": "
        return joint.join(filter(None, [text.line(self.subject, 60), said]))


def sections(review: Review) -> dict[str, list[Row]]:
    """Returns the rows under each of `TITLES`."""
    subjects = {job["id"]: job["subject"] for job in review.jobs}

    def about(job: int, words: str, **more: Any) -> Row:
        return Row(words, job, subjects.get(job, ""), **more)

    def landed(job: dict[str, Any]) -> Row:
        size = f"(+{job['insertions']} -{job['deletions']})" if job["landed"] else ""
        size += ", unsigned" * job["unsigned"]
        flags = (
            f' [{name}] {", ".join(flag["files"][:3])} "{text.line(flag["reason"], 120)}"'
            for name, flag in job["flags"].items()
        )
        return about(job["id"], (size + "".join(flags)).strip(), has_landed=bool(job["landed"]))

    def failed(cause: dict[str, Any]) -> Row:
        others = cause["holds_up"] and f"it holds up {text.ids(cause['holds_up'], 5)}"
        return about(cause["job"], "; ".join(filter(None, [cause["why"], others])))

    tip, done = review.tip, [job for job in review.jobs if job["status"] == "done"]
    output = [*tip["output"].splitlines()[-6:], *filter(None, [tip.get("hint")])] if tip else []
    return {
        "tip": [*map(Row, output)],
        "waits": [
            about(w["job"], f"it {w['why']}", command=w["command"], question=w.get("question"))
            for w in review.waits
        ],
        "failed": [*map(failed, review.failures)],
        "flagged": [landed(job) for job in done if job["flags"]],
        "landed": [landed(job) for job in done if job["landed"] and not job["flags"]],
        "unlanded": [
            about(job["id"], job["note"] or "")
            for job in done
            if not (job["landed"] or job["flags"])
        ],
        "rejected": [
            about(job["id"], job["note"] or "no reason was given")
            for job in review.jobs
            if job["status"] == "rejected"
        ],
        "kept": [Row(f"{k['folder']} alone has {', '.join(k['paths'][:5])}") for k in review.kept],
    }


def merge_command(review: Review) -> str | None:
    has_work = any(job["landed"] for job in review.jobs)
    return f"git merge {shlex.quote(review.branch)}" if has_work and not review.tip else None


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
    for kind, rows in sections(review).items():
        lines += [TITLES[kind]] if rows else []
        lines += [f"  {f'#{r.job} ' if r.job else ''}{text.line(f'{r}', 400)}" for r in rows[:most]]
        lines += [f"  and {len(rows) - most:,} more"] if most and len(rows) > most else []
    steps = ["`bus review --job N` shows one job, and `bus reject N` takes it out."]
    steps += [f"Then: `{command}`"] if (command := merge_command(review)) else []
    has_work = any(job["landed"] for job in review.jobs)
    return "\n".join([*lines, f"{headline(review)}.", *[" ".join(steps)] * has_work])


def markdown(review: Review) -> str:
    """A forge would link "#3" to its own issue, and act on what a child has written."""

    def escaped(words: str) -> str:
        words = re.sub(r"#(\d+)", r"job \1", text.line(words, 400))
        return re.sub(r"([\\`*_\[\]<>&~|$!])", r"\\\1", words).replace("@", "@\u200b")

    lines = [f"**{escaped(headline(review))}**"]
    for kind, rows in sections(review).items():
        if rows and kind not in ("waits", "kept"):  # Those are of use only on this machine.
            lines += ["", f"### {TITLES[kind]}", ""]
            lines += [f"- {f'Job {r.job}, ' if r.job else ''}{escaped(f'{r}')}" for r in rows]
    return "\n".join(lines)
