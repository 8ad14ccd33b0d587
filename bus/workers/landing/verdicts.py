"""What can become of a candidate. Each verdict changes its record, its row and its job together."""

from collections.abc import Iterator
from contextlib import contextmanager

from bus import text
from bus.agents import registry
from bus.agents.model import HUMAN
from bus.drain import frame
from bus.messages import candidates, children, delivery, finish, job_rules, reports, storage, tries
from bus.messages.model import Message
from bus.store.database import Store
from bus.workers import private
from bus.workers.landing import record as records
from bus.workers.landing.gates.base import Finding
from bus.workers.landing.record import JobRecord

MOST_FAILURES = 4
"""In one try, counting each run of a failing check and each return from a gate."""

MOST_CONFLICTS = 10

_MOST_FINDINGS = 50
_LONGEST_REASON = 2000


class WithdrawnError(Exception):
    """The candidate is no longer wanted: its job was cancelled, or its child has replied again."""


def require_current(store: Store, record: JobRecord) -> Message:
    """Returns the job, if this work is still what it waits for. Call it in a transaction."""
    jobs, candidate = storage.get_all(store, [record.job]), candidates.of(store, record.job)
    child = children.of_job(store, record.job)
    is_open = jobs and jobs[0].state == "checking" and child and not child.stop
    if not (is_open and candidate and candidate.state in ("checking", "landing")):
        raise WithdrawnError
    now = records.of(store, jobs[0])
    if not (now and now.work == record.work and now.line == record.line):
        raise WithdrawnError
    return jobs[0]


@contextmanager
def deciding(store: Store, record: JobRecord) -> Iterator[Message]:
    """A write transaction in which the candidate is current. Yields its job."""
    with store.write():
        yield require_current(store, record)


def accept(store: Store, job: Message, record: JobRecord) -> None:
    """Ends the job with the reply that was handed in."""
    child, candidate = children.of_job(store, job.id), candidates.of(store, job.id)
    assert child and candidate and record.work
    reports.add(store, job.id, seconds=round(max(0, store.now - candidate.ts) / 1000, 1))
    if record.terms.is_checked:
        reports.update(store, job.id, flags=record.flags)
    candidates.remove(store, job.id)
    reply = children.Submission(**record.work.reply)
    finish.accept(store, job, registry.get(store, child.agent_id), reply)


def ask_again(store: Store, record: JobRecord) -> None:
    """Has the work handed in afresh, since it is no longer what the child's folder holds."""
    record.take_back()
    candidates.remove(store, record.job)


def send_back(store: Store, job: Message, record: JobRecord, faults: list[str]) -> None:
    """Returns the work to its child, or ends the try if it has come back too often."""
    record.take_back(faults)
    if record.is_hopeless:
        finish.fail(store, job, "its check failed twice on the same content")
        return
    if record.failures >= MOST_FAILURES:
        name, *_, last_line = faults[-1].split("\n")
        why = f"its work was refused {record.failures} times, last because {name}"
        why += f" ({text.line(last_line.strip('().'))})"
    elif record.conflicts > MOST_CONFLICTS:
        why = f"its work conflicted with {record.terms.into} {record.conflicts} times"
    else:
        candidates.change(store, job.id, "send_back")
        return
    if record.base == "fails":  # More tries would only spend money.
        finish.fail(store, job, why)
    else:
        tries.take_back(store, job, job_rules.of(store, job).on_death, why)


def judge(store: Store, job: Message, record: JobRecord, findings: list[Finding]) -> bool:
    """Returns whether the work may go on.

    What the gates have found goes back once, in one notice. If it stays, the job is flagged, or
    else waits for the person.
    """
    faults = [each for each in findings if not each.question]
    questions: dict[str, list[Finding]] = {}
    for each in findings:
        if each.question:
            questions.setdefault(each.question, []).append(each)
    has_a_new_fault = any(each.goes_back and each.key not in record.questioned for each in faults)
    if has_a_new_fault or questions.keys() - {*record.asked}:
        record.questioned += [each.key for each in faults]
        record.asked += questions.keys() - {*record.asked}
        record.failures += has_a_new_fault
        told = [frame.gates_failed(_listed(faults))] if faults else []
        told += [frame.question(kind, _listed(found)) for kind, found in questions.items()]
        send_back(store, job, record, told)
        return False
    assert record.work
    before, record.flags = record.flags, {}
    for kind, found in questions.items():
        if found[0].is_only_flagged:
            files = [each.path for each in found[:_MOST_FINDINGS] if each.path]
            now = {"files": files, "reason": record.work.reply["body"][:_LONGEST_REASON]}
            # A later report, as after a conflict, may no longer give the reason.
            record.flags[kind] = before[kind] if before.get(kind, {}).get("files") == files else now
    record.save()
    if waiting := [each for each in findings if not each.is_only_flagged]:
        hold(store, job, record, waiting)
    return not waiting


def hold(store: Store, job: Message, record: JobRecord, findings: list[Finding]) -> None:
    record.pending = {each.key: f"{each}\n{each.diff}".strip() for each in findings}
    record.save()
    candidates.change(store, job.id, "hold")
    words = frame.waits_for_approval(job, "\n".join(_listed(findings)))
    tell(store, job, words, approval_key(record))


def approval_key(record: JobRecord) -> str:
    """One hand-in can wait twice: for a gate, and then for its reviewer."""
    return f"approval {record.work and record.work.mark} {private.digest(record.pending)[:8]}"


def _listed(findings: list[Finding]) -> list[str]:
    more = len(findings) - _MOST_FINDINGS
    return [*map(str, findings[:_MOST_FINDINGS]), *([f"and {more:,} more"] if more > 0 else [])]


def stall(store: Store, job: Message, why: str) -> None:
    """Stops short of landing, for a reason that is not the job's fault. Its work is kept."""
    reports.update(store, job.id, stalled=text.line(why, 1000))
    candidates.change(store, job.id, "stall")


def tell(store: Store, job: Message, words: str, once: str) -> None:
    """Sends the person, and the job's sender, a notice about the job."""
    for reader in {HUMAN, job.from_agent}:
        lane = delivery.HIGH if reader == HUMAN else delivery.LOW
        storage.send_notice(store, reader, words, about=job, lane=lane, once=f"{once} {job.id}")
