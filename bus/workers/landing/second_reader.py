"""What a reviewer is given to read, and what its verdict does to the work."""

from bus import text
from bus.drain import frame
from bus.messages import candidates, children, reports, storage
from bus.messages.model import Message
from bus.store.database import Store
from bus.workers.landing import record as records
from bus.workers.landing import verdicts
from bus.workers.landing.gates.base import Finding, matcher
from bus.workers.landing.record import JobRecord
from bus.workers.worktrees import changes, repository

MOST_RETURNS = 2
_LONGEST_PART, _LONGEST_DIFF = 20_000, 200_000
_MOST_PATHS = 500
_INSTRUCTIONS = ("{AGENTS,CLAUDE,GEMINI,QWEN}{,.local,.override}.md", "**/.*/rules")


class _Unreviewed(Finding):
    """An approval, the reviewer's or the person's, holds for one content, whatever the fault."""

    @classmethod
    def of(cls, record: JobRecord, why: str = "", details: str = "") -> Finding:
        assert record.work
        return cls("", f"{record.work.content}", why, goes_back=False, diff=details)

    @property
    def key(self) -> str:
        return f"review {self.content}"


def is_due(record: JobRecord) -> bool:
    return record.terms.is_reviewed and _Unreviewed.of(record).key not in record.approved


def brief(job: Message, record: JobRecord) -> str:
    root, work = f"{record.terms.root}", record.work
    assert work and work.base and work.commit
    parts = {"The job": job.body, "Its author's report": work.reply["body"]}
    for name, flag in record.flags.items():
        parts[f"bus has flagged it {name}"] = "\n".join([*flag["files"], flag["reason"]])
    old, title, paths = work.base, "Its change", []
    for number, earlier in enumerate(record.reviews, 1):
        if number > 1:
            parts[f"Its author's answer to review {number - 1}"] = earlier["report"]
        parts[f"Review {number}, which {earlier['verdict']} it"] = earlier["words"]
    if record.reviews:
        parts["Its author's answer"] = parts["Its author's report"]
        parts["Its author's report"] = record.reviews[0]["report"]
        last = record.reviews[-1]
        paths = [entry.path for entry in changes.between(root, work.base, work.commit)]
        paths += [entry.path for entry in changes.between(root, last["base"], last["commit"])]
        if {*paths}.isdisjoint(e.path for e in changes.between(root, last["base"], work.base)):
            old, title = last["commit"], "What has changed since the last review"
        else:
            title = "Its whole change, which it has had to join with work that landed since"
    paths = paths if len(paths) <= _MOST_PATHS else []
    patch = changes.patch(root, old, work.commit, _LONGEST_DIFF, paths)
    lines = [f"`git diff {work.base[:12]} {work.commit[:12]}` shows the whole change."]
    lines += [f"== {name}\n{words[:_LONGEST_PART]}" for name, words in parts.items()]
    lines.append(f"== {title}\n{patch.decode(errors='replace') or 'Nothing.'}")
    return text.storable("\n\n".join(lines))


def commit_to_read(record: JobRecord) -> str:
    """Returns the work, less its changes to the files that a host would take for instructions."""
    root, work = f"{record.terms.root}", record.work
    assert work and work.base and work.commit
    is_an_instruction = matcher(_INSTRUCTIONS)
    changed = (
        e for e in changes.between(root, work.base, work.commit) if is_an_instruction(e.path)
    )
    undone = {entry.path: (entry.old_mode, entry.old_id) for entry in changed}
    return repository.amended(root, work.commit, undone) if undone else work.commit


def awaiting(store: Store, number: int, reviewer: int | None) -> tuple[Message, JobRecord] | None:
    """Returns the job and its record, if it waits for a verdict: that reviewer's, if given."""
    jobs, candidate = storage.get_all(store, [number]), candidates.of(store, number)
    if not (jobs and jobs[0].state == "checking" and candidate and candidate.state == "reviewing"):
        return None
    record = records.of(store, jobs[0])
    return (
        (jobs[0], record)
        if record and record.work and reviewer in (None, record.reviewer)
        else None
    )


def decide(store: Store, job: Message, record: JobRecord, reply: children.Submission) -> None:
    """Acts on a verdict. Call it in a write transaction."""
    work, words = record.work, reply.body[:_LONGEST_PART]
    assert work
    returns = sum(each["verdict"] == "returned" for each in record.reviews)
    said = {"verdict": "returned" if reply.failed else "approved", "words": words}
    record.reviews.append(
        said | {"base": f"{work.base}", "commit": f"{work.commit}", "report": work.reply["body"]}
    )
    told = [{name: each[name][:2000] for name in said} for each in record.reviews]
    reports.update(store, job.id, reviews=told)
    if not reply.failed:
        record.approved.append(_Unreviewed.of(record).key)
        record.save()
        candidates.change(store, job.id, "release")
    elif returns < MOST_RETURNS:
        verdicts.send_back(store, job, record, [frame.review_failed(words)])
    else:
        leave_to_the_person(
            store, job, record, f"reviewers have refused it {returns + 1} times", words
        )


def leave_to_the_person(
    store: Store, job: Message, record: JobRecord, why: str, details: str
) -> None:
    verdicts.hold(store, job, record, [_Unreviewed.of(record, why, text.visible(details[:3000]))])
