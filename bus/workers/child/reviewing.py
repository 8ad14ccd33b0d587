"""The reviewer of a child's work. It is a child too, whose supervisor passes its verdict on."""

import os
from dataclasses import replace

from bus import text
from bus.agents import registry
from bus.agents.model import MAX_NAME, SYSTEM
from bus.errors import BusError
from bus.messages import children, finish, states, storage
from bus.messages.model import Draft
from bus.workers import spending
from bus.workers.child import launchers, start
from bus.workers.child.assignment import Reviewed
from bus.workers.child.attempt import Attempt, OverError, StoppedError
from bus.workers.landing import second_reader
from bus.workers.landing.record import JobRecord

_MOST_REVIEWERS = 2  # For one hand-in. The second replaces one that gave no verdict.
_TIMEOUT = 3_600_000


class Review:
    """The author's side: it keeps a reviewer at work while a hand-in waits for one."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._store = attempt, attempt.store
        self._jobs: dict[str, list[int]] = {}
        """The reviewers' own jobs, by the mark of the hand-in."""

    def keep_going(self, record: JobRecord) -> None:
        if not record.work:
            return
        store, jobs = self._store, self._jobs.setdefault(record.work.mark, [])
        with store.write(durable=False):
            last = storage.get(store, jobs[-1]) if jobs else None
            found = second_reader.awaiting(store, record.job, None)
            if not found or (last and last.is_unfinished):
                return
            if why := spending.reached(store, self._attempt.terms.limits.caps):
                raise StoppedError(why)
            if last and len(jobs) >= _MOST_REVIEWERS:
                second_reader.leave_to_the_person(
                    store, *found, "no reviewer gave a verdict", f"{last.note}"
                )
                return
        jobs.append(self._start(record))

    def _start(self, record: JobRecord) -> int:
        attempt, store = self._attempt, self._store
        reviewer = attempt.terms.reviewer
        assert reviewer
        terms = replace(
            attempt.terms,
            host=reviewer.host,
            command=reviewer.command,
            base=second_reader.commit_to_read(record),
            is_headless=True,
            timeout=_TIMEOUT,
            into=None,
            check=None,
            setup=None,
            include=[],
            is_reviewed=False,
            reviewer=None,
        )
        draft = Draft(
            body=second_reader.brief(attempt.job, record),
            subject=text.line(f"Review of #{record.job}: {record.title}", 100),
            kind="delegate",
            project=terms.project,
        )
        with store.write():
            name = f"{attempt.child.name[: MAX_NAME - 16]}-review"
            name = start.free_name(store, name)
            child, bus = start.make_agent(store, name, terms), registry.get(store, SYSTEM)
            number = storage.insert(store, SYSTEM, child, draft, about=attempt.job)
            start.enlist(store, number, child, bus, terms)
            job = storage.get(store, number)
            if found := second_reader.awaiting(store, record.job, None):
                found[1].reviewer = number
                found[1].save()
        try:
            start.start(
                store,
                job,
                child,
                terms,
                session=None,
                launcher=launchers.launcher(is_headless=True),
                closes=True,
                reviews=Reviewed(record.job, os.urandom(16).hex(), reviewer.options),
            )
        except BusError as error:
            with store.write():
                finish.fail(store, job, str(error))
                start.give_up(store, child)
        return number


def pass_on(attempt: Attempt, reviewed: Reviewed, reply: children.Submission) -> bool:
    """The reviewer's side. Returns False if it has replied again meanwhile."""
    if reply.seal != children.seal(reviewed.secret, reply.body, failed=reply.failed):
        raise OverError("the verdict did not come from the reviewer's own process")
    with attempt.store.write() as store:
        attempt.require_job()
        if attempt.record.submitted != reply:
            return False
        if found := second_reader.awaiting(store, reviewed.job, attempt.job.id):
            second_reader.decide(store, *found, reply)
        note = "it returned the work" if reply.failed else "it approved the work"
        states.end(store, [attempt.job.id], "done", reader=attempt.child, note=note)
    return True
