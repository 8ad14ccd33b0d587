"""Sending, reading and waiting."""

from __future__ import annotations

import time

from bus import text
from bus.agents import registry
from bus.api.connection import Connection, Ref, check_limit, id_of, ids_of, token_of
from bus.errors import NotFoundError, UsageError
from bus.messages import addressing, delivery, finish, history, receive, recovery, send, storage
from bus.messages.model import STATUSES, Draft, Message, Sent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    from bus.messages.reading import Reading
    from bus.messages.wait import Progress, Waited
    from bus.text import Duration
    from bus.wake.forecast import Forecast

_LOG_PAGE, _LOG_PAGE_BYTES = 500, 1 << 20

WAKES = "the answer wakes you; to wait for it, end your turn"


class MailApi(Connection):
    def send(
        self,
        to: str | list[str],
        body: str,
        *,
        kind: str | None = None,
        subject: str | None = None,
        reply_to: Ref | None = None,
        urgency: str = "high",
        key: str | None = None,
        latest: str | None = None,
        ttl: Duration | None = None,
        after: Iterable[Ref] = (),
    ) -> Sent:
        """Stores a copy for each recipient. The options are those of `bus send`."""
        draft = Draft(to=to, body=body, kind=kind, subject=subject)
        draft.reply_to = None if reply_to is None else id_of(reply_to)
        draft.urgency, draft.key, draft.latest, draft.ttl = urgency, key, latest, ttl
        draft.after = ids_of(after)
        return self.post(draft)

    def post(self, draft: Draft) -> Sent:
        """Sends one draft, to agents or to a queue."""
        copies = [storage.get(self.store, n).but(body=draft.body) for n in self.post_many([draft])]
        return Sent(copies=copies, **vars(copies[0]))

    def post_many(self, drafts: Iterable[Draft]) -> list[int]:
        """Sends all in one transaction, or none, and returns the ids."""
        batch = list(drafts)  # The write lock is not held while the caller's code runs.
        own = self._project()
        places = [own if draft.project is None else self._project(draft.project) for draft in batch]
        while True:
            try:
                with self._write() as store:
                    origin = self._origin()
                    marked = [
                        d
                        if (d.origin, d.project) == (origin, p)
                        else d.but(origin=origin, project=p)
                        for d, p in zip(batch, places, strict=True)
                    ]
                    return send.send(store, self.me, marked)
            except NotFoundError:
                if not self._follow_renames():
                    raise

    def stored(self, ids: Iterable[Ref]) -> list[Message]:
        """Those of these messages that are still kept, in id order."""
        return storage.get_all(self.store, ids_of(ids))

    def outlook(self, message: Ref) -> Forecast:
        """What happens next to a message that has been stored."""
        from bus.wake import forecast

        with self.store.read() as store:
            sent = message if isinstance(message, Message) else self._get(message)
            found = forecast.of(store, sent, self._as_it_is(registry.get(store, sent.to_agent)))
        if sent.status == "new" and found.next in (
            "inbox",
            "queue",
            "prompt",
            "tool_call",
            "turn_end",
        ):
            # A command that was waiting for it may have taken it, and gone, since it was read.
            with self.store.read() as store:
                for now in storage.get_all(store, [sent.id]):
                    if now.status != "new" and now.via not in ("printing", "hook"):
                        return forecast.of(store, now)
        return found

    def advice_for_asker(self, asked: Ref | None = None) -> str | None:
        """How the calling agent should wait for an answer. A model that is not told will poll."""
        if not self.me.is_session or (asked and not self.outlook(asked).brings_an_answer):
            return None
        return (
            self._advice(delivery.OUTCOME, "the answer will not wake you ({}); use `bus wait ID`")
            or WAKES
        )

    def advice_for_worker(self) -> str | None:
        """Says why jobs would not wake the caller, if that is so."""
        return self._advice(delivery.JOB, "jobs will not wake this session ({})")

    def _advice(self, lane: int, words: str) -> str | None:
        from bus.wake import policy

        me = self.me
        reason = policy.reason_not_to_wake(self.store, me, lane) if me.is_session else None
        return reason and words.format(reason)

    def ring(self, message: Ref) -> dict[str, Any]:
        """The tmux fallback, once. `rung` is true only if the recipient then took its mail."""
        from bus.wake import tmux_keys

        reason = tmux_keys.ring_once(self.store, self._get(message))
        return {"rung": reason is None} | ({"reason": reason} if reason else {})

    def reply(
        self,
        message: Ref,
        body: str,
        *,
        subject: str | None = None,
        fail: bool = False,
        token: str | None = None,
        key: str | None = None,
    ) -> Message:
        """Answers the sender, and returns the answer. This finishes a job, or with `fail` fails it.

        A child's answer to its own job is only handed in, and the job is returned.
        """
        draft = Draft(body=body, subject=subject, key=key, project=self._project())
        storage.check(draft)
        token = token or token_of(message)
        with self._write() as store:
            me, original = self.me, self._get(message)
            sender, draft.reply_to = registry.get(store, original.from_agent), original.id
            recovery.check_alive(store, sender)
            return self._get(
                storage.already_sent(store, me.agent_id, sender, draft)
                or finish.reply(store, me, original, draft, failed=fail, token=token)
            )

    def read(
        self,
        *,
        limit: int | None = None,
        wait: bool = False,
        timeout: Duration | None = None,
        how_many: Callable[[list[Message]], int] | None = None,
    ) -> Reading:
        """Takes a page of mail for a `with` block. If the block raises, none of it is lost.

        `how_many` is shown the page under the write lock, and says how much of it to take.
        """
        from bus.messages.reading import Reading

        check_limit(limit)
        for _ in self.changes(timeout, self.me.agent_id):
            with self._write(durable=False) as store:
                me = self.me
                ids = self._next_page(me, me.agent_id, limit)
                if how_many:
                    ids = ids[: how_many([storage.get(store, each) for each in ids])]
                reading = Reading(store, me, ids)
                reading.more = registry.unread(store, me.agent_id)
            if reading.messages or not (wait or timeout):
                break
        return reading

    def inbox(
        self, *, limit: int | None = None, wait: bool = False, timeout: Duration | None = None
    ) -> list[Message]:
        """Consumes and returns a page of mail, oldest first."""
        with self.read(limit=limit, wait=wait, timeout=timeout) as reading:
            return reading.messages

    def peek(self, *, status: str = "new", limit: int | None = None) -> list[Message]:
        """The caller's first unread mail, or its latest in another state. Consumes nothing."""
        check_limit(limit)
        if status not in STATUSES:
            raise UsageError(f"unknown status {status!r}; use one of {', '.join(STATUSES)}")
        with self._recovered() as store:
            me = self.me
            if status == "new":
                size = self._page_bytes(me) or receive.PAGE_BYTES
                ids = receive.unread_ids(store, me.agent_id, limit=limit or receive.PAGE, size=size)
                found = storage.get_all(store, ids)
            elif status == "claimed":
                found = receive.claimed_by(store, me)[: limit or receive.PAGE]
            else:
                found = history.in_status(store, me, status, limit or 50)
            return self._without_held_words(found)

    def unread(self) -> int:
        """Counts the caller's unread mail."""
        with self._recovered() as store:
            return registry.unread(store, self.me.agent_id)

    def open_work(self, *, limit: int | None = None) -> list[Message]:
        """The requests and jobs that the caller has yet to answer. It marks none as read."""
        check_limit(limit)
        with self._recovered() as store:
            me, most = self.me, limit or receive.PAGE
            found = history.open_work(store, me, most) + history.unread_work(store, me, most)
            found = sorted(found, key=lambda message: message.id)[:most]
            return self._without_held_words(found)

    def show(self, message: Ref) -> Message:
        """The message as it is now."""
        with self._recovered():
            return self._without_held_words([self._get(message)])[0]

    def replies(self, message: Ref) -> list[Message]:
        """Returns the messages that answer this one."""
        with self.store.read() as store:
            return self._without_held_words(history.replies(store, self._get(message).id))

    def wait(
        self,
        *messages: Ref,
        any_one: bool = False,
        queue: str | None = None,
        timeout: Duration | None = None,
    ) -> Waited:
        """Blocks until each has its reply or outcome, or a question to the caller arrives."""
        with self.waiting(*messages, any_one=any_one, queue=queue, timeout=timeout) as waited:
            return waited

    def waiting(
        self,
        *messages: Ref,
        any_one: bool = False,
        queue: str | None = None,
        timeout: Duration | None = None,
        on_progress: Callable[[Progress], None] | None = None,
    ) -> Waited:
        """As `wait`, for a `with` block like that of `read`."""
        from bus.messages.wait import Progress, Waited
        from bus.wake import forecast

        if not messages and not queue:
            raise UsageError("nothing to wait for; give message ids, or --queue NAME")
        with self._recovered() as store:
            for message in messages:
                self._get(message)
            ids = ids_of(messages)
            progress = Progress(
                store, ids, self._queue(queue) if queue else None, self._in_reach(), any_one=any_one
            )
        with store.signals.listen(self.me.agent_id, forecast.asker_role(ids)):
            self._wait_for(progress, timeout, on_progress)
            with self._write(durable=False):
                progress.check_database(store)
                if reader := self._unasking_session():
                    from bus.messages import holds

                    holds.screen_mailbox(store, self.me, reader)
                waited = Waited(store, self.me, progress, self._page_bytes(self.me))
                waited.messages = self._without_held_words(waited.messages)
                return waited

    def _wait_for(
        self,
        progress: Progress,
        timeout: Duration | None,
        on_progress: Callable[[Progress], None] | None,
    ) -> None:
        for _ in self.changes(timeout):
            with self._recovered() as store:
                progress.check_database(store)
                progress.look(store, self.me)
            if on_progress:
                on_progress(progress)
            if progress.is_met or progress.questions:
                break
            # A look costs time for each message, so with thousands it is not made at every commit.
            time.sleep(min(len(progress.pending) / 20_000, 1))

    def _queue(self, name: str) -> str:
        if mailbox := registry.find(self.store, addressing.queue_id(self.store, name)):
            return mailbox.agent_id
        raise NotFoundError(f"no queue {name!r}; `bus jobs` lists the queues")

    def cancel(self, *messages: Ref, queue: str | None = None) -> list[int]:
        """Withdraws unread mail and open work, or all of a queue's. A holder is told to stop."""
        with self._write() as store:
            me, ids, waiting = self.me, ids_of(messages), []
            if queue:
                mailbox, only = self._queue(queue), self._in_reach()
                waiting = history.in_queue(store, mailbox, "new", projects=only)
                waiting += history.not_running(store, mailbox, "waiting", only)
                ids += {*history.in_queue(store, mailbox, "claimed", projects=only)} - {*waiting}
                finish.cancel_waiting(store, me, waiting)
            for message_id in sorted(ids, reverse=True):  # A job before those that it waits for.
                finish.cancel(store, me, self._get(message_id))
        return sorted({*ids, *waiting})

    def log(
        self,
        *,
        agent: str | None = None,
        thread: int | None = None,
        since: Duration | None = None,
        search: str | None = None,
        after: int | None = None,
        before: int | None = None,
        limit: int = 50,
    ) -> list[Message]:
        """The last `limit` matches or, given the id `after`, the next; oldest first."""
        pages = self.log_pages(
            agent=agent,
            thread=thread,
            since=since,
            search=search,
            after=after,
            before=before,
            limit=limit,
        )
        return [message for page in pages for message in page]

    def log_pages(
        self,
        *,
        agent: str | None = None,
        thread: int | None = None,
        since: Duration | None = None,
        search: str | None = None,
        after: int | None = None,
        before: int | None = None,
        limit: int = 50,
    ) -> Iterator[list[Message]]:
        """As `log`, a page at a time, so that a long history takes little memory."""
        check_limit(limit)
        with self._recovered() as store:
            ids = history.log_ids(
                store,
                agent=addressing.one(store, agent) if agent else None,
                thread=None if thread is None else self._get(thread),
                since=None if since is None else store.now - text.milliseconds(since, "since"),
                words=search,
                after=after,
                before=before,
                limit=limit,
            )
        has_read_everything = len(ids) < limit and not (agent or thread or since or after)
        while ids:
            with store.read():  # One for each page, since the caller may take long over it.
                fitting = receive.fitting(history.lengths(store, ids[:_LOG_PAGE]), _LOG_PAGE_BYTES)
                page = self._without_held_words(storage.get_all(store, fitting))
            del ids[: ids.index(fitting[-1]) + 1 if fitting else _LOG_PAGE]
            if page:
                yield page
        if search and has_read_everything:
            from bus.messages.search import index_for_next_time

            index_for_next_time(store, search)

    def follow(
        self,
        *,
        agent: str | None = None,
        thread: int | None = None,
        search: str | None = None,
        after: int | None = None,
    ) -> Iterator[Message]:
        """Every matching message later than the id `after` (default: now), without end."""
        store, newest = self.store, self.last_id()
        seen, looked_at = newest if after is None else after, store.now
        generation = store.generation
        for _ in self.changes():
            with store.read():
                if store.generation != generation:  # A new state folder counts from 1 again.
                    seen = min(seen, history.last_before(store, looked_at))
                generation, looked_at = store.generation, store.now
            while (newest := self.last_id()) > seen:
                page = self.log(agent=agent, thread=thread, search=search, after=seen, limit=500)
                yield from page
                seen = page[-1].id if page else newest

    def last_id(self) -> int:
        """The id of the newest message, or 0."""
        with self.store.read() as store:
            return history.last_id(store)
