"""Queues, claims, delegation and reservations."""

from __future__ import annotations

import os
import time

from bus import text
from bus.agents import registry
from bus.api import caller
from bus.api.connection import Ref, check_limit, id_of, ids_of, token_of
from bus.api.messages import MailApi
from bus.errors import UsageError
from bus.messages import finish, history, pools, receive, recovery, storage
from bus.messages.model import Draft, Message, Sent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from pathlib import Path
    from typing import Any, Unpack

    from bus.messages.history import Jobs
    from bus.reservations import Reservation
    from bus.text import Duration
    from bus.workers.delegate import Delegated
    from bus.workers.evening import Evening
    from bus.workers.options import ChildOptions
    from bus.workers.worked import Worked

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
        after: Iterable[Ref] = (),
        project: str | os.PathLike[str] | None = None,
    ) -> Sent:
        """Sends a job for exactly one worker, once those that it is `after` are done."""
        draft = Draft(
            queue=queue, body=body, subject=subject, key=key, ttl=ttl, after=ids_of(after)
        )
        draft.priority, draft.tries, draft.timeout = priority, tries, timeout
        draft.project = None if project is None else os.fspath(project)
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
                only = pools.left_to_workers(store, mailbox, self._project()) if queue else None
                if only == ():
                    raise pools.refusal(mailbox)
                ids = self._next_page(me, mailbox, limit or (1 if queue else None), only)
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
        from bus.messages import retrying

        with self._write() as store:
            recovery.recover(store)
            origin = self._origin()
            made = [
                new for job in ids_of(jobs) for new in retrying.retry(store, self._get(job), origin)
            ]
            mailbox, only = queue and self._queue(queue), self._in_reach()
            failed = history.in_queue(store, mailbox, "failed", projects=only) if mailbox else []
        for start in range(0, len(failed), receive.PAGE):
            time.sleep(_PAUSE if start else 0)
            with self._write() as store:
                for job in storage.get_all(store, failed[start : start + receive.PAGE]):
                    # One that failed with another comes back with that one.
                    made += [] if job.failed_with else retrying.retry(store, job, origin)
        return made

    def jobs(
        self, *, limit: int = 20, queue: str | None = None, since: Duration | None = None
    ) -> Jobs:
        """Lists the latest `limit` jobs in each state, with totals. `since` is for ended ones."""
        check_limit(limit)
        with self._recovered() as store:
            start = 0 if since is None else store.now - text.milliseconds(since, "since")
            found = history.jobs(store, limit, self._queue(queue) if queue else None, start)
            return found.but(jobs=self._without_held_words(found.jobs))

    def left_in(self, queue: str) -> int:
        """Counts the queue's unfinished jobs, apart from other projects'."""
        with self.store.read() as store:
            return history.count_unfinished(store, self._queue(queue), self._in_reach())

    def delegate(
        self,
        name: str | None = None,
        brief: str | None = None,
        *,
        subject: str | None = None,
        close: bool = False,
        retry: Ref | None = None,
        **options: Unpack[ChildOptions],
    ) -> Delegated:
        """Starts a child agent with the brief as its job. Exactly one outcome follows.

        With `retry` in place of a brief, it runs a child's failed job again.
        """
        from bus.workers import delegate
        from bus.workers.options import Options

        if (retry is None) == (brief is None) or (retry is None and name is None):
            raise UsageError("give --name and a brief, or else --retry N and no brief")
        timeout = options.get("timeout")
        draft = Draft(body=brief or "", subject=subject, kind="delegate", timeout=timeout)
        work = draft if retry is None else self._get(retry)
        session, chosen = caller.bounding_session(self.store), Options(**options)
        return delegate.delegate(self.store, self.me, session, name, work, chosen, close=close)

    def work(
        self,
        queue: str | None = None,
        *,
        plan: str | os.PathLike[str] | bytes | None = None,
        again: Sequence[str] = (),
        max: int | None = None,
        until_empty: bool = False,
        even_if_failing: bool = False,
        mode: str | None = None,
        on_event: Callable[[dict[str, Any]], None] = lambda _: None,
        **options: Unpack[ChildOptions],
    ) -> Worked:
        """Starts a fresh child for each of the queue's jobs, until it is stopped.

        `max` children work at once: 3 by default, or 1 with a check and no worktrees. A `plan` is
        a file's path or its content. It is loaded first, and worked until it is empty.
        """
        evening = self._evening(queue, plan, again, max, mode=mode, **options)
        return evening.run(on_event, until_empty=until_empty, even_if_failing=even_if_failing)

    def preview_plan(
        self,
        plan: str | os.PathLike[str] | bytes,
        queue: str | None = None,
        *,
        again: Sequence[str] = (),
        mode: str | None = None,
        **options: Unpack[ChildOptions],
    ) -> dict[str, Any]:
        """Returns what `work` would load, and changes nothing."""
        return self._evening(queue, plan, again, None, mode=mode, **options).preview()

    def _evening(
        self,
        queue: str | None,
        plan: str | os.PathLike[str] | bytes | None,
        again: Sequence[str],
        most: int | None,
        **options: Any,
    ) -> Evening:
        from bus.workers.evening import Evening
        from bus.workers.options import Options

        read, session = None, caller.bounding_session(self.store)
        if plan is not None:
            from bus.workers.plans import reading

            read = (
                reading.of_text(plan, "the plan")
                if isinstance(plan, bytes)
                else reading.of_file(os.fspath(plan), options.get("cwd"))
            )
        return Evening(self.store, self.me, session, queue, read, again, Options(**options), most)

    def trust(
        self,
        folder: str | None = None,
        *,
        revoke: bool = False,
        agrees: Callable[[str, str], bool] = lambda path, content: True,
    ) -> list[str]:
        """Approves the project's `bus.toml` and `.worktreeinclude`, and returns their paths.

        `agrees` is shown each that is not yet approved. Only the person can approve.
        """
        from bus.workers import project

        return project.revoke(folder) if revoke else project.approve(self.store, folder, agrees)

    def remove_worktrees(self, folder: str | None = None) -> list[str]:
        """Removes bus's worktrees of the repository that hold nothing which exists only there.

        Returns those of children. Staging goes too, and is made again for the next check.
        """
        from bus.workers import project
        from bus.workers.landing import staging
        from bus.workers.worktrees import removal

        root = project.root_of(folder, must_be_git=True)
        removed = removal.remove_unused(root)
        removal.prune_saved(root)
        staging.remove_if_unused(root)
        return removed

    def reserve(self, *patterns: Patterns, ttl: Duration | None = None) -> list[Reservation]:
        """Reserves files, globs or labels: all, or none and a `RefusedError` naming the holder."""
        from bus import reservations

        length = None if ttl is None else text.milliseconds(ttl, "ttl")
        return reservations.reserve(self.store, self.me, _flat(patterns), length)

    def release(self, *patterns: Patterns) -> list[str]:
        """With no patterns, all of the caller's."""
        from bus import reservations

        with self._write() as store:
            released = reservations.release(store, self.me, _flat(patterns))
        reservations.lower_flag_if_none(store)
        return released

    def reservations(self) -> list[Reservation]:
        """Lists every agent's reservations."""
        from bus import reservations

        with self._recovered(everyone=True) as store:
            return reservations.current(store)
