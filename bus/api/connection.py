"""What all parts of the API share: the store, the caller, and waiting for changes."""

from __future__ import annotations

import os
import time

from bus import hosts, text
from bus.agents import registry
from bus.api import caller
from bus.errors import NotFoundError, UsageError
from bus.hosts import calling_session
from bus.messages import receive, recovery, storage
from bus.messages.model import Message, Sent
from bus.store.database import Store
from bus.store.signals import ANY_CHANGE
from bus.system import folders, projects

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Self

    from bus.agents.model import Agent
    from bus.messages.model import Projects
    from bus.store.database import Transaction
    from bus.text import Duration

Ref = int | Message
"""A message, or its id."""

_FRESH = 20  # Milliseconds.
_POLL_INTERVAL = 1.0  # Seconds. Nothing notifies when a lease expires or a process dies.


class Connection:
    def __init__(
        self, path: str | os.PathLike[str] | None = None, *, me: str | None = None
    ) -> None:
        """`path` defaults to `$BUS_DB`, then `~/.bus/bus.db`. `me` is an id or a name."""
        self._start(Store(path), me)

    @classmethod
    def _sharing(cls, store: Store, agent_id: str) -> Self:
        """Returns one that shares an open store, for a caller whose identity is already known."""
        made = cls.__new__(cls)
        made._start(store, agent_id)
        made._agent_id = made._session_id = agent_id
        made._folder = registry.get(store, agent_id).cwd
        return made

    def _start(self, store: Store, me: str | None) -> None:
        self.store = store
        self._named = me
        self._agent_id: str | None = None
        self._recovered_at = -_FRESH
        self._session_id: str | None = None
        self._folder: str | None = None
        self._projects: dict[str | None, str] = {}
        self.counts_as_asking = False
        """Makes its mail wait for approval, as an asking session's does, wherever it runs."""

    @property
    def path(self) -> str:
        return self.store.path

    def close(self) -> None:
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def me(self) -> Agent:
        """The caller's row, as it is now."""
        return registry.get(self.store, self._identify())

    def _identify(self) -> str:
        if self._agent_id is None:
            self._agent_id = caller.identify(self.store, self._named)
        return self._agent_id

    @property
    def _session(self) -> Agent | None:
        """The host session around this process, whichever name the caller acts under."""
        if self._session_id is None:
            found = calling_session.find(self.store)
            self._session_id = found.agent_id if found else ""
            return found
        return registry.find(self.store, self._session_id) if self._session_id else None

    def _project(self, folder: str | None = None) -> str | None:
        """Returns the project of the folder that the caller names, or else works in."""
        place = self._folder or folders.current() if folder is None else folder
        if place not in self._projects:
            if not (found := projects.of(place) if folder is None else _named_project(folder)):
                return None
            self._projects[place] = found
        return self._projects[place]

    def _in_reach(self) -> Projects:
        """Returns the projects whose jobs a command about a whole queue means."""
        return (project, "") if (project := self._project()) else None

    def _origin(self) -> str | None:
        """Returns the asking session behind the caller, whose mail may be held for approval."""
        return (
            self._identify()
            if self.counts_as_asking
            else calling_session.origin(self.store, self._session)
        )

    def _unasking_session(self) -> Agent | None:
        """Returns the session around the caller, if that acts without asking."""
        return session if (session := self._session) and session.never_asks else None

    def _screen(self, mailbox: str) -> None:
        """Holds the mail that this caller must not get unapproved. It writes only if it must."""
        if (reader := self._unasking_session()) and (found := registry.find(self.store, mailbox)):
            from bus.messages import holds

            if holds.to_hold(self.store, found, reader):
                with self.store.write(durable=False) as store:
                    holds.screen_mailbox(store, found, reader)

    def _without_held_words(self, messages: list[Message]) -> list[Message]:
        """Keeps a caller that never asks from reading unapproved mail, as with `show` or `log`."""
        if not (messages and (reader := self._unasking_session())):
            return messages
        from bus.messages import holds

        return holds.without_unapproved_words(self.store, reader, messages)

    def _write(self, *, durable: bool = True) -> Transaction:
        self._identify()  # It may need a transaction of its own.
        return self.store.write(durable=durable)

    def _next_page(
        self, me: Agent, mailbox: str, limit: int | None, only: Projects = None
    ) -> list[int]:
        """Returns the next unread ids. In a fast loop of claims, it recovers only now and then."""
        store, size = self.store, self._page_bytes(me) or receive.PAGE_BYTES
        is_fresh = 0 <= store.tick - self._recovered_at < _FRESH
        if not is_fresh:
            recovery.recover(store)
            self._recovered_at = store.tick
        ids = receive.unread_ids(
            store, mailbox, limit=limit or receive.PAGE, size=size, projects=only
        )
        if ids and (reader := self._unasking_session()):
            from bus.messages import holds

            while holds.screen(store, registry.get(store, mailbox), ids, reader):
                ids = receive.unread_ids(
                    store, mailbox, limit=limit or receive.PAGE, size=size, projects=only
                )
        if is_fresh and not ids:
            self._recovered_at = -_FRESH
            return self._next_page(me, mailbox, limit, only)
        return ids

    def _page_bytes(self, me: Agent) -> int | None:
        """Returns how much a command may print without the caller's host cutting it."""
        return hosts.get(me.host or hosts.DEFAULT).page_bytes if me.is_session else None

    def _recovered(self, *, everyone: bool = False) -> Transaction:
        """Returns a read transaction, after recovering from expired leases and dead agents."""
        me = self._identify()
        recovery.recover_if_needed(self.store, everyone=everyone)
        self._screen(me)
        return self.store.read()

    def _as_it_is(self, agent: Agent) -> Agent:
        """Corrects what no hook tells: that a turn was interrupted, or its request is failing."""
        seems_busy = agent.hooked and agent.activity != "idle"
        if seems_busy and hosts.is_idle(agent, self.store.now):
            return agent.but(activity="idle", is_paused=receive.holds_a_job(self.store, agent))
        if (
            seems_busy
            and not agent.limited_since
            and hosts.get(agent.host).transcript.is_retrying(agent)
        ):
            return agent.but(limited_since=agent.last_seen)
        return agent

    def _follow_renames(self) -> bool:
        from bus.hosts import renames

        return renames.follow(self.store)

    def _get(self, message: Ref) -> Message:
        found = storage.get(self.store, id_of(message))
        if isinstance(message, Message) and message.ts != found.ts:
            raise NotFoundError(f"#{found.id} is now another message: the database was replaced")
        return found

    def changes(self, timeout: Duration | None = None, topic: str = ANY_CHANGE) -> Iterator[None]:
        """Yields now, then whenever something may have changed, and last at the timeout."""
        seconds = float("inf") if timeout is None else text.milliseconds(timeout, "timeout") / 1000
        end = time.monotonic() + seconds
        yield  # Most callers need no more than this, so the listener is made only after it.
        with self.store.signals.listen(topic, receive.READER) as listener:
            while True:
                left = end - time.monotonic()
                yield
                if left <= 0:
                    return
                listener.wait(min(end - time.monotonic(), _POLL_INTERVAL))


def _named_project(folder: str) -> str:
    from bus.system import git

    # git gives the folder's true spelling, where file names ignore case.
    is_text = isinstance(folder, str) and folder and "\0" not in folder
    top = is_text and git.ask(os.path.expanduser(folder), "rev-parse", "--show-toplevel")
    if not (project := projects.of(top or None)):
        raise UsageError(f"--project {folder!r} is not in a git checkout; name a folder of one")
    return project


def id_of(message: Ref) -> int:
    if not isinstance(message, Ref):
        raise UsageError(f"{text.line(repr(message), 40)} is not a message; give one, or its id")
    return message if isinstance(message, int) else message.id


def token_of(message: Ref) -> str | None:
    return message.token if isinstance(message, Message) else None


def ids_of(messages: Iterable[Ref]) -> list[int]:
    """Without repeats. What was sent to several stands for all of its copies."""
    copies = (copy for m in messages for copy in (m.copies if isinstance(m, Sent) else [m]))
    return list(dict.fromkeys(map(id_of, copies)))


def check_limit(limit: int | None) -> None:
    if limit is not None and not 1 <= limit <= 100_000:
        raise UsageError("the limit must be from 1 to 100,000")
