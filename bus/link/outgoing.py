"""Packs new mail for other machines, and changes to linked messages, into packets.

It finds both by querying, so a local send or read does no extra work for the link.
"""

import time
from collections import defaultdict
from typing import cast

from bus.agents import registry, remote
from bus.fast.record import Record
from bus.kinds import Ending
from bus.link import identity, protocol, receipts
from bus.messages import delivery, history, receive, recovery, storage
from bus.messages.model import Message
from bus.store.database import Store, queries

SQL = queries(__file__)

_PAGE = 500
_PAGE_BYTES = 1 << 20
_OPEN = ("new", "claimed", "read")

# A sweep reads every open linked message, so it pauses for a multiple of the time that it took.
_SWEEP_PAUSE = 10
_SWEEP_GAP = 0.02


def pack(store: Store, machine: str, events: list[protocol.Event]) -> None:
    data = protocol.encode_events(events)
    letters = sum(isinstance(event, protocol.Letter) for event in events)
    for start in range(0, len(data), protocol.PACKET_DATA):
        end = start + protocol.PACKET_DATA
        count = letters if end >= len(data) else 0
        store.run(SQL["add_packet"], machine=machine, letters=count, data=data[start:end])


def next_packet(store: Store, machine: str, after: int) -> list[tuple[int, bytes]]:
    """Returns the number and data of the machine's first kept packet after that one, if any."""
    return store.rows(SQL["next_packet"], machine=machine, after=after)


def save_scanned(store: Store, scanned: int) -> None:
    store.run(SQL["scanned"], scanned=scanned)


class _Change(Record):
    id: int
    machine: str
    origin: int | None
    state: protocol.State
    note: str | None
    is_read: int
    holder: str | None


class Packer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.scanned = identity.here(store).scanned
        """The last id looked at. It is saved only now and then, so local mail costs no commit."""
        self._changes: list[_Change] = []
        self._changes_as_of = 0
        self._next_sweep = 0.0

    @property
    def pause(self) -> float:
        """Seconds until a sweep is allowed."""
        return max(0.0, self._next_sweep - time.monotonic())

    @property
    def has_changes(self) -> bool:
        return bool(self._changes)

    def step(self) -> bool:
        """Packs a page of mail and a page of changes. Returns whether there was any mail."""
        had_mail = self._pack_mail()
        # A reply must be sent before the receipt which says that there is one.
        if self._changes and self.scanned >= self._changes_as_of:
            page = self._changes[:_PAGE]
            del self._changes[:_PAGE]
            self._pack_changes(page)
        return had_mail

    def sweep(self) -> bool:
        """Finds changes for `step` to pack. Returns False if it is too soon to look."""
        if self._changes or self.pause:
            return False
        store = self._store
        recovery.recover_if_needed(store)  # On an unused machine, no other process would do it.
        began = time.thread_time()
        with store.read():
            self._changes = store.all(_Change, SQL["changed"])
            self._changes_as_of = history.last_id(store)
        pause = max(_SWEEP_GAP, (time.thread_time() - began) * _SWEEP_PAUSE)
        self._next_sweep = time.monotonic() + pause
        return True

    def _pack_mail(self) -> bool:
        with self._store.read() as store:
            first = store.value(SQL["unpacked"], scanned=self.scanned, limit=1)
            self.scanned = first - 1 if first else max(self.scanned, history.last_id(store))
        if not first:
            return False
        with store.write():
            rows = store.rows(SQL["unpacked"], scanned=self.scanned, limit=_PAGE)
            ids = receive.fitting(((row_id, length) for row_id, length, _ in rows), _PAGE_BYTES)
            labels = {row_id: latest for row_id, _, latest in rows}
            reachable = {machine.name for machine in remote.known(store)}
            letters: dict[str, list[protocol.Event]] = defaultdict(list)
            for message in storage.get_all(store, ids):
                if (machine := remote.machine_of(message.to_agent)) in reachable:
                    letters[machine] += _claim_receipts(store, message)
                    letters[machine].append(_letter(store, machine, message, labels[message.id]))
                    receipts.link(store, machine, message.id, None)
                else:
                    receipts.bounce(store, message, f"the machine {machine} is no longer known")
            for machine, events in letters.items():
                pack(store, machine, events)
            scanned = max(ids, default=self.scanned)
            save_scanned(store, scanned)
        self.scanned = scanned
        return True

    def _pack_changes(self, changes: list[_Change]) -> None:
        by_machine: dict[str, list[protocol.Event]] = defaultdict(list)
        with self._store.write() as store:
            for change in changes:
                told = change.state if change.state in _OPEN else None
                is_kept = store.run(SQL["told"], message=change.id, told=told)
                if is_kept and (event := _event_for(change)):
                    by_machine[change.machine].append(event)
            for machine, events in by_machine.items():
                pack(store, machine, events)


def _event_for(change: _Change) -> protocol.Event | None:
    if change.origin is not None:
        return protocol.Receipt(
            type="receipt",
            id=change.origin,
            state=change.state,
            is_read=bool(change.is_read),
            holder=change.holder and _valid_name(change.holder),
            note=change.note,
        )
    if change.state in ("cancelled", "expired", "failed"):
        is_expired = change.state == "expired"
        return protocol.Withdrawal(
            type="withdrawal", id=change.id, is_expired=is_expired, note=change.note
        )
    return None


def _claim_receipts(store: Store, message: Message) -> list[protocol.Event]:
    """Returns the receipt to send ahead of a question from a job's holder.

    The question wakes the job's sender only if that machine already knows of the claim.
    """
    if message.kind != "request" or message.lane != delivery.ANSWER:
        return []
    claims: list[protocol.Event] = []
    ends = {"sender": message.from_agent, "recipient": message.to_agent}
    for job, origin in store.rows(SQL["held_for"], **ends):
        store.run(SQL["told"], message=job, told="claimed")
        holder = _valid_name(message.from_name)
        claims.append(protocol.Receipt(type="receipt", id=origin, state="claimed", holder=holder))
    return claims


def _valid_name(name: str) -> str:
    return registry.slug(name) or "unnamed"


def _letter(store: Store, machine: str, message: Message, latest: str | None) -> protocol.Letter:
    letter = protocol.Letter(
        type="letter",
        id=message.id,
        sender=_valid_name(message.from_name),
        to=(message.queue or message.to_name).rpartition("@")[0],
        is_queued=message.queue is not None,
        kind=message.kind,
        urgency=message.urgency,
        subject=message.subject,
        body=message.body,
        latest=latest,
        expires_at=message.expires_at,
        priority=message.priority,
        tries=message.tries,
        timeout=message.timeout,
    )
    if message.reply_to:
        _relate(store, machine, letter, message)
    return letter


def _relate(store: Store, machine: str, letter: protocol.Letter, message: Message) -> None:
    """Points a follow-up at what it follows or, if that is not linked, at its thread's start."""
    followed = receipts.find_linked(store, machine, message.reply_to)
    earlier = followed or receipts.find_linked(store, machine, message.thread)
    if earlier is None:
        return
    if earlier.origin is None:
        letter.follows_mine = earlier.message
        return
    about = storage.get(store, earlier.message)
    letter.follows_yours = earlier.origin
    letter.is_for_its_sender = message.to_agent == about.from_agent
    is_answer = message.kind == "reply" and about.answered_at and not about.is_job
    if followed and letter.is_for_its_sender and (message.outcome or is_answer):
        letter.ends, letter.note = cast(Ending, about.status), about.note
