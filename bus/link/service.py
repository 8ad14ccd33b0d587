"""The running link. Its state is all in the database, so after any fault it just reconnects."""

import asyncio
import logging
import os
import random
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress

from filelock import FileLock, Timeout

from bus.agents import remote
from bus.errors import RefusedError, StoreError
from bus.hosts import renames
from bus.link import identity, incoming, outgoing, peers, protocol
from bus.link.credentials import Access
from bus.link.nats_client import FAULTS, Announcement, RejectedError, Server, with_remedy
from bus.link.notify_user import Notifier
from bus.link.outgoing import Packer
from bus.link.publisher import Publisher
from bus.link.status import HEARTBEAT
from bus.messages import recovery
from bus.store import error_log
from bus.store.database import Store, queries
from bus.store.signals import ANY_CHANGE
from bus.system import upgrades

SQL = queries(__file__)

# In seconds.
_ANNOUNCE_GAP = 0.5
_GATHER = 0.005  # After a page, so that a run of sends shares the link's commits.
_POLL_INTERVAL = 1.0
_REVIEW_GAP = 2.0
_FIRST_RETRY, _LONGEST_RETRY = 0.1, 5.0


class _UpgradedError(Exception):
    """Ends a connection, so that the link can start again on new code."""


class Link:
    """Carries mail as machine `name`, reconnecting until it is refused. It is safe to kill."""

    def __init__(
        self,
        store: Store,
        access: Access,
        name: str,
        *,
        afresh: bool,
        say: Callable[[str], None],
        files: Sequence[str] = (),
    ) -> None:
        """`files` are those that `access` was read from."""
        self.store, self.access, self.name = store, access, identity.checked_name(name)
        before = upgrades.handed_over()
        self.may_take_name: bool = before.get("may_take_name", afresh)
        self.notifier = Notifier(store)
        self._say = say
        self._last_report: str | None = None
        self._has_connected: bool = before.get("has_connected", False)
        self._upgrade, self._files = upgrades.Upgrade(__name__, say), files
        self._retry = _FIRST_RETRY

    def run(self) -> None:
        store = self.store
        # It warns, to no purpose, each time a server closes a TLS connection.
        logging.getLogger("asyncio").setLevel(logging.ERROR)
        try:
            with FileLock(store.path + "-link.lock", timeout=1, mode=0o600):
                with store.write():
                    identity.register(store, self.name, afresh=self.may_take_name)
                with store.signals.listen(remote.TOPIC, "running"):
                    while not self.must_restart():
                        self._attempt()
        except Timeout:
            raise RefusedError(
                "this bus has a link running already; see `bus link status`"
            ) from None
        self._say("bus was upgraded, so the link starts again")
        upgrades.restart(may_take_name=self.may_take_name, has_connected=self._has_connected)

    def must_restart(self) -> bool:
        """Whether new code is installed, and could log in as this did. Says once if not."""
        if not self._upgrade.is_complete():
            return False
        if all(map(os.path.isfile, self._files)):
            return True
        if self._upgrade.is_news():
            self._say(
                "bus was upgraded, but the link runs the old code until you start it again, "
                "since its credentials came from a pipe or a file that has gone"
            )
        return False

    def _attempt(self) -> None:
        try:
            asyncio.run(_Connection(self).carry())
        except _UpgradedError:
            return
        except RefusedError as refusal:
            self._record(str(refusal))
            raise
        except (*FAULTS, StoreError) as error:
            fault = with_remedy(error)
            trouble = str(fault).removeprefix("nats: ") or "the server does not answer"
            # After one good connection, a rejection is more likely the network than a wrong flag.
            if isinstance(fault, RejectedError) and not self._has_connected:
                self._record(trouble)
                raise RefusedError(trouble) from None
            self.report(trouble)
        except Exception:
            if not upgrades.has_begun():  # Else a module may be missing for now.
                raise
            self.report("bus is being upgraded")
        time.sleep(self._retry * random.uniform(0.5, 1))
        self._retry = min(self._retry * 1.5, _LONGEST_RETRY)

    def report(self, trouble: str | None) -> None:
        """Prints the connection's state if it has changed, and stores it for `bus link status`."""
        url = self.access.url
        words = (
            f"{url}: {trouble} (trying again)" if trouble else f"connected to {url} as {self.name}"
        )
        if words != self._last_report:
            self._last_report = words
            self._record(trouble)
            self._say(words)
        if trouble is None:
            self._has_connected, self._retry = True, _FIRST_RETRY

    def _record(self, trouble: str | None) -> None:
        with suppress(StoreError), self.store.write() as store:  # The trouble may be the disk.
            store.run(SQL["connection"], server=self.access.url, trouble=trouble, now=store.now)

    def renew_database_id(self, why: str) -> None:
        with self.store.write() as store:
            identity.renew_database_id(store, self.name, why)
        self._say(f"{why}, so the mail that it had open with other machines has failed")


class _Connection:
    """One connection's four loops. They share a `Store`, so no transaction spans an `await`."""

    def __init__(self, link: Link) -> None:
        self._link, self._store = link, link.store
        self._server = Server(link.access, link.name)
        self._peers = peers.Peers(link.store)
        self._to_send, self._to_announce = asyncio.Event(), asyncio.Event()

    async def carry(self) -> None:
        """Connects and carries mail, until a fault raises."""
        try:
            await self._server.connect()
            await _first_to_fail(self._server.until_lost(), self._serve())
        finally:
            await self._server.close()

    async def _serve(self) -> None:
        await self._server.prepare()
        await self._claim_name()
        # First, or mail for a machine not yet heard of would fail, and packets from it be dropped.
        for announcement in await self._server.last_announcements():
            self._hear(announcement)
        await self._server.listen()
        self._packer = Packer(self._store)
        signals, loop = self._store.signals, asyncio.get_running_loop()
        with (
            signals.listen(ANY_CHANGE) as self._listener,
            signals.listen(remote.TOPIC, "connected"),
        ):
            self._link.report(None)
            loop.add_reader(self._listener, self._on_change)
            try:
                await _first_to_fail(
                    self._send(), self._receive(), self._announce(), self._follow()
                )
            finally:
                loop.remove_reader(self._listener)

    async def _claim_name(self) -> None:
        link, store, server = self._link, self._store, self._server
        if await server.is_running(link.name, must_be_sure=link.may_take_name):
            raise RefusedError(f"another machine is linked as {link.name}; choose another name")
        holder = await server.holder_of(link.name)
        if why := identity.claim(store, link.name, holder, afresh=link.may_take_name):
            if (old_name := identity.here(store).name) != link.name:
                await self._give_up(old_name)
            link.renew_database_id(why)
        await server.announce(peers.presence(store))
        link.may_take_name = False

    async def _give_up(self, name: str) -> None:
        """Frees this bus's old name, unless the bus is a clone of the one that still uses it."""
        holder = await self._server.holder_of(name)
        if holder is None or holder.life != identity.here(self._store).life:
            return
        if identity.is_behind(self._store, holder):
            return
        if not await self._server.is_running(name, must_be_sure=True):
            await self._server.give_up(name)

    def _on_change(self) -> None:
        self._listener.wait(0)
        self._to_send.set()
        self._to_announce.set()

    def _hear(self, entry: Announcement) -> None:
        if not entry.value:
            self._peers.hear_of_leaving(entry.name)
            return
        try:
            said = protocol.parse_presence(entry.value)
        except protocol.MalformedError as error:
            error_log.write(self._store.path, f"link cannot read what {entry.name} says: {error}")
            return
        if not self._peers.hear(entry.name, said, entry.made_at):
            self._link.renew_database_id(identity.RESTORED)
            raise ConnectionError("starting over")

    async def _follow(self) -> None:
        async for announcement in self._server.later_announcements():
            self._hear(announcement)

    async def _receive(self) -> None:
        while True:
            batch = await self._server.arrivals()
            payloads = [(arrival.subject.rpartition(".")[2], arrival.data) for arrival in batch]
            self._link.notifier.add(incoming.receive(self._store, payloads))
            for arrival in batch:
                await arrival.ack()
            self._on_change()
            await asyncio.sleep(0)

    async def _announce(self) -> None:
        """Announces the live agents and the packets received, on each change and heartbeat."""
        store, said = self._store, None
        beat_at = time.monotonic() + HEARTBEAT
        while True:
            self._to_announce.clear()
            if time.monotonic() >= beat_at:
                said, beat_at = None, time.monotonic() + HEARTBEAT
                await self._server.check()
                with store.write():
                    recovery.recover(store, everyone=True)
                    outgoing.save_scanned(store, self._packer.scanned)
            with store.read():
                presence = peers.presence(store)
            if presence != said:
                await self._server.announce(presence)
                said = presence
            await asyncio.sleep(_ANNOUNCE_GAP)
            await _wait(self._to_announce, beat_at - time.monotonic())

    async def _send(self) -> None:
        packer, publisher, review_at = self._packer, Publisher(self._store, self._server), 0.0
        while True:
            self._to_send.clear()
            if time.monotonic() >= review_at:
                self._review()
                await publisher.review()
                review_at = time.monotonic() + _REVIEW_GAP
            had_mail = packer.step()
            has_published = await publisher.publish()
            refusal = publisher.refusal
            self._link.report(refusal and f"the server takes no more ({refusal})")
            has_swept = packer.sweep()
            if had_mail or has_published or packer.has_changes:
                await asyncio.sleep(_GATHER if had_mail else 0)
            else:
                await _wait(self._to_send, _POLL_INTERVAL if has_swept else packer.pause)

    def _review(self) -> None:
        """Checks for the changes that no listener is notified of."""
        if self._store.generation or self._store.is_replaced() or not self._listener.is_in_place():
            raise identity.replaced(self._store)
        if self._link.must_restart():
            raise _UpgradedError
        renames.follow(self._store)
        self._link.notifier.notify_if_due()


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def _first_to_fail(*loops: Coroutine[None, None, None]) -> None:
    try:
        async with asyncio.TaskGroup() as group:
            for loop in loops:
                group.create_task(loop)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
