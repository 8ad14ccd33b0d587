"""The person's answer to work that a gate has kept waiting."""

from dataclasses import dataclass

from bus import text
from bus.agents import registry
from bus.agents.model import HUMAN, SYSTEM
from bus.errors import RefusedError
from bus.messages import candidates, children, finish, reports, states, storage
from bus.messages.model import Message
from bus.store.database import Store
from bus.system import environment
from bus.workers import private
from bus.workers.landing import line, verdicts
from bus.workers.landing import record as records
from bus.workers.landing.record import JobRecord


@dataclass
class Waiting:
    job: Message
    record: JobRecord
    since: int

    @property
    def shown(self) -> str:
        """Stands for exactly this content."""
        return private.digest(self.record.work and self.record.work.commit, self.record.pending)

    @property
    def words(self) -> str:
        record, work = self.record, self.record.work
        assert work
        return "\n".join(
            [
                *record.pending.values(),
                f"\nThe job: {record.title}",
                f"Its report: {work.reply['body'][:4000]}",
                f"Its whole change, in {record.terms.root}: "
                + (f"git show {work.commit}" if work.commit else f"git diff {record.before}"),
            ]
        )


def waiting(store: Store) -> list[Waiting]:
    found = []
    for candidate in candidates.waiting(store):
        job = storage.get(store, candidate.job)
        if (record := records.of(store, job)) and record.work and record.pending:
            found.append(Waiting(job, record, candidate.ts))
    return found


def find(store: Store, job: int) -> Waiting | None:
    if job not in [candidate.job for candidate in candidates.waiting(store)]:
        return None
    if not (found := next((each for each in waiting(store) if each.job.id == job), None)):
        raise RefusedError(
            f"bus has no record of what #{job} handed in; `bus cancel {job}`, and retry it"
        )
    return found


def approve(store: Store, job: int, shown: str) -> None:
    """Lets the work go on to its check. With no supervisor, that gets this environment."""
    with store.read():
        topic = candidates.topic(_as_shown(store, job, shown).record.line)
    # Until a lander runs, this listener keeps recovery from taking the job for abandoned.
    with store.signals.listen(topic):
        with store.write():
            record = (found := _as_shown(store, job, shown)).record
            _withdraw_notices(store, found)
            record.approved += record.pending
            record.pending = {}
            record.save()
            candidates.change(store, job, "release")
            is_supervised = children.is_supervised(store, f"{found.job.holder}")
        if not is_supervised:
            line.ensure_lander(store, record.line, environment.for_program())


def deny(store: Store, job: int, shown: str, why: str | None) -> None:
    """Fails the job. Its work stays in its worktree."""
    with store.write():
        found = _as_shown(store, job, shown)
        _withdraw_notices(store, found)
        faults = text.line(
            "; ".join(each.split("\n")[0] for each in found.record.pending.values()), 500
        )
        note = f"the person denied it ({faults})" + (f": {text.line(why)}" if why else "")
        found.record.take_back()
        candidates.remove(store, job)
        reports.update(store, job, rejected={"why": note, "commit": None})
        finish.fail(store, found.job, note)


def _as_shown(store: Store, job: int, shown: str) -> Waiting:
    if not (found := find(store, job)) or found.shown != shown:
        raise RefusedError(f"#{job} is no longer what you were shown; look at it again")
    return found


def _withdraw_notices(store: Store, found: Waiting) -> None:
    key = f"{verdicts.approval_key(found.record)} {found.job.id}"
    for reader in filter(None, (registry.find(store, r) for r in {HUMAN, found.job.from_agent})):
        if notice := storage.find_by_key(store, SYSTEM, reader, key):
            states.end(store, [notice], "cancelled", note="it has been answered")
