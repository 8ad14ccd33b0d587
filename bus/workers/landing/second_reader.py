"""What a reviewer is given to read, and what its verdict does to the work."""

from bus import text
from bus.drain import frame
from bus.messages import candidates, children, reports, storage
from bus.messages.model import Message
from bus.store.database import Store
from bus.workers.landing import record as records
from bus.workers.landing import verdicts
from bus.workers.landing.gates.base import Finding
from bus.workers.landing.record import JobRecord
from bus.workers.worktrees import changes

MOST_RETURNS = 2
_LONGEST_PART, _LONGEST_DIFF = 20_000, 200_000
_MOST_PATHS = 500


def is_due(record: JobRecord) -> bool:
    """An approval, the reviewer's or the person's, holds for one content."""
    return record.terms.is_reviewed and _finding(record, "").key not in record.approved


def _finding(record: JobRecord, words: str) -> Finding:
    assert record.work
    fault = "the reviewer has not approved it"
    return Finding("", f"{record.work.content}", fault, goes_back=False, diff=words)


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
        both = [changes.between(root, last["base"], last["commit"])]
        both += [changes.between(root, work.base, work.commit)]
        paths = sorted({entry.path for entries in both for entry in entries})
        old, title = last["commit"], "What has changed since the last review"
    paths = paths if len(paths) <= _MOST_PATHS else []
    patch = changes.patch(root, old, work.commit, _LONGEST_DIFF, paths)
    lines = [f"`git diff {work.base[:12]} HEAD` shows the whole change."]
    lines += [f"== {name}\n{words[:_LONGEST_PART]}" for name, words in parts.items()]
    lines.append(f"== {title}\n{patch.decode(errors='replace') or 'Nothing.'}")
    return text.storable("\n\n".join(lines))


def awaiting(store: Store, number: int, mark: str) -> tuple[Message, JobRecord] | None:
    """Returns the job and its record, if that hand-in still waits for a verdict."""
    job, candidate = storage.get(store, number), candidates.of(store, number)
    record = records.of(store, job)
    is_current = record and record.work and record.work.mark == mark
    waits = job.via == "checking" and candidate and candidate.state == "reviewing"
    return (job, record) if record and is_current and waits else None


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
        record.approved.append(_finding(record, "").key)
        record.save()
        candidates.change(store, job.id, "release")
    elif returns < MOST_RETURNS:
        verdicts.send_back(store, job, record, [frame.review_failed(words)])
    else:
        leave_to_the_person(store, job, record, f"Its last findings: {words[:3000]}")


def leave_to_the_person(store: Store, job: Message, record: JobRecord, why: str) -> None:
    verdicts.hold(store, job, record, [_finding(record, text.visible(why))])
