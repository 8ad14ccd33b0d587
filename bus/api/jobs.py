"""Queues, claims, delegation and reservations."""

from __future__ import annotations

import os
import time

from bus import hosts, text
from bus.agents import registry
from bus.api.connection import Ref, check_limit, id_of, ids_of, token_of
from bus.api.messages import MailApi
from bus.errors import UsageError
from bus.messages import finish, history, receive, recovery, storage
from bus.messages.model import Draft, Message, Sent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from pathlib import Path

    from bus.messages.history import Jobs
    from bus.reservations import Reservation
    from bus.text import Duration
    from bus.workers.delegate import Delegated

    Patterns = str | Path | Iterable[str | Path]

_PAUSE = 0.01  # Seconds between the pages of a long write, in which hooks get the lock.


def _lease(duration: Duration) -> int:
    if length := text.milliseconds(duration, "lease"):
        return length
    raise UsageError("a lease of 0 would lapse at once; give a length such as 5m")


def _flat(patterns: tuple[Patterns, ...]) -> list[str]:
    """Returns the paths, whether they were given one by one or in lists."""
    try:
        lists = [[given] if isinstance(given, str | os.PathLike) else given for given in patterns]
        flat = [os.fsdecode(pattern) for given in lists for pattern in given]
    except TypeError:
        raise UsageError("give each reservation as a string or a path") from None
    if patterns and not flat:  # To `release`, none would mean all.
        raise UsageError("the list of reservations is empty; name at least one")
    return flat


class WorkApi(MailApi):
    def enqueue(
        self,
        queue: str,
        body: str,
        *,
        subject: str | None = None,
        priority: int = 0,
        tries: int = 3,
        timeout: Duration | None = None,
        key: str | None = None,
        ttl: Duration | None = None,
    ) -> Sent:
        """A job for exactly one worker. `timeout` is for each try."""
        draft = Draft(queue=queue, body=body, subject=subject, key=key, ttl=ttl)
        draft.priority, draft.tries, draft.timeout = priority, tries, timeout
        return self.post(draft)

    def claim(
        self,
        queue: str | None = None,
        *,
        limit: int | None = None,
        lease: Duration | None = None,
        wait: bool = False,
        timeout: Duration | None = None,
    ) -> list[Message]:
        """Leases the caller's new mail, or a queue's next job. `ack` or `reply` finishes each."""
        check_limit(limit)
        length = None if lease is None else _lease(lease)
        mailbox = self.me.agent_id if queue is None else registry.queue_id(queue)
        for _ in self.changes(timeout, mailbox):
            with self._write() as store:
                me = self.me
                ids = self._next_page(me, mailbox, limit or (1 if queue else None))
                claimed = receive.claim(store, me, ids, "lease", lease=length)
            if claimed or not (wait or timeout):
                break
        return claimed

    def ack(self, *messages: Ref, fail: bool = False, token: str | None = None) -> list[int]:
        """Finishes what the caller holds: all of it, or none. A `Message` brings its own token."""
        tokens = {id_of(message): token or token_of(message) for message in messages}
        with self._write() as store:
            finish.ack(store, self.me, tokens, failed=fail)
        return list(tokens)

    def renew(self, message: Ref, *, lease: Duration = "5m", token: str | None = None) -> Message:
        """Makes the lease run that long from now, though never past the try's timeout."""
        token = token or token_of(message)
        with self._write() as store:
            receive.renew(store, self.me, self._get(message), _lease(lease), token)
            return self._get(message)

    def retry(self, *jobs: Ref, queue: str | None = None) -> list[int]:
        """Offers failed jobs again, or all of a queue's, and returns the new jobs' ids."""
        with self._write() as store:
            recovery.recover(store)
            made = [finish.retry(store, self._get(job)) for job in ids_of(jobs)]
            failed = history.in_queue(store, self._queue(queue), "failed") if queue else []
        for start in range(0, len(failed), receive.PAGE):
            time.sleep(_PAUSE if start else 0)
            with self._write() as store:
                page = storage.get_all(store, failed[start : start + receive.PAGE])
                made += [finish.retry(store, job) for job in page]
        return made

    def jobs(self, *, limit: int = 20) -> Jobs:
        """The latest `limit` jobs in each state, and totals for each queue."""
        check_limit(limit)
        with self._recovered() as store:
            return history.jobs(store, limit)

    def delegate(
        self,
        name: str,
        brief: str,
        *,
        subject: str | None = None,
        cwd: str | None = None,
        worktree: bool = False,
        host: str = hosts.DEFAULT,
        timeout: Duration | None = None,
        close: bool = False,
        host_arguments: Sequence[str] = (),
    ) -> Delegated:
        """Starts a child agent in tmux with the brief as its job. Exactly one outcome follows."""
        from bus.api import caller
        from bus.workers import delegate

        order = delegate.Order(
            name=name,
            job=Draft(body=brief, subject=subject, kind="delegate", timeout=timeout),
            cwd=cwd,
            worktree=worktree,
            host=host,
            close=close,
            host_arguments=list(host_arguments),
        )
        return delegate.start(self.store, self.me, caller.session_agent(self.store), order)

    def reserve(self, *patterns: Patterns, ttl: Duration | None = None) -> list[Reservation]:
        """Reserves files, globs or labels: all, or none and a `RefusedError` naming the holder."""
        from bus import reservations

        length = None if ttl is None else text.milliseconds(ttl, "ttl")
        with self._write() as store:
            return reservations.reserve(store, self.me, _flat(patterns), length)

    def release(self, *patterns: Patterns) -> list[str]:
        """With no patterns, all of the caller's."""
        from bus import reservations

        with self._write() as store:
            released = reservations.release(store, self.me, _flat(patterns))
        reservations.lower_flag_if_none(store)
        return released

    def reservations(self) -> list[Reservation]:
        from bus import reservations

        with self._recovered(everyone=True) as store:
            return reservations.current(store)
