"""Validates packets and turns them into local mail, exactly once and in order.

A packet's number is committed with its effects. So a repeat is dropped, and so is a packet that
follows a gap, which its sender will send again along with the missing ones.
"""

import zlib
from functools import cache

import apsw

from bus import text
from bus.agents import registry, remote
from bus.agents.model import SYSTEM, Agent
from bus.errors import BusError, NotFoundError
from bus.link import identity, outgoing, protocol, receipts
from bus.messages import addressing, delivery, finish, holds, notify_user, states, storage
from bus.messages.model import MAX_AS_JSON, Draft, Message
from bus.store import error_log
from bus.store.database import Store, queries

SQL = queries(__file__)


def receive(store: Store, payloads: list[tuple[str, bytes]]) -> set[str]:
    """Applies payloads, each given with its machine's name, in one transaction.

    Returns the machines that sent mail for the person, which the caller passes to a `Notifier`.
    """
    faults, wrote_to_person = [], set()
    with store.write():
        database_id = identity.here(store).life
        for name, payload in payloads:
            packet, machine = protocol.parse_packet(payload), remote.find(store, name)
            if packet is None:
                faults.append(f"from {name}: not a packet")
            elif machine and packet[:3] == (machine.life, database_id, machine.landed + 1):
                faults += _Unpacker(store, name).unpack(packet, machine.landed_crc)
                if store.after_commit.pop(notify_user.AFTER_COMMIT, None):
                    wrote_to_person.add(name)
    if faults:
        error_log.write(store.path, f"link dropped {text.count(len(faults), 'item')}, {faults[0]}")
    return wrote_to_person


class _Unpacker:
    """Applies the events in one packet."""

    def __init__(self, store: Store, machine: str) -> None:
        self._store, self._machine = store, machine
        self._answers: list[protocol.Event] = []
        self._faults: list[str] = []
        # A packet's letters mostly have the same sender and recipient.
        self._sender = cache(lambda name: remote.mailbox_for(store, name, machine))
        self._mailbox = cache(self._find_mailbox)

    def unpack(self, packet: protocol.Packet, crc: int) -> list[str]:
        """Returns the faults of lines that have no id, and so cannot be sent back."""
        store, machine = self._store, self._machine
        *lines, partial = (store.value(SQL["partial"], machine=machine) + packet.data).split(b"\n")
        if len(partial) > MAX_AS_JSON:
            self._refuse(None, "a line over the limit")
            partial = b""
        for line in lines:
            try:
                self._apply(protocol.parse_event(line))
            except protocol.MalformedError as error:
                self._refuse(error.letter, f"malformed ({error})")
        crc = zlib.crc32(packet.data, crc)
        store.run(SQL["received"], machine=machine, number=packet.number, crc=crc, partial=partial)
        outgoing.pack(store, machine, self._answers)
        return self._faults

    def _apply(self, event: protocol.Event) -> None:
        arranged = dict(self._store.after_commit)
        try:
            with self._store.connection:  # A savepoint, so that a refusal leaves nothing behind.
                if isinstance(event, protocol.Letter):
                    self._deliver(event)
                elif isinstance(event, protocol.Receipt):
                    receipts.apply(self._store, self._machine, event)
                else:
                    self._withdraw(event)
        except (BusError, apsw.ConstraintError) as error:
            self._store.after_commit = arranged
            self._sender.cache_clear()
            self._mailbox.cache_clear()
            # Only the cause goes back, since the next step would be for this machine.
            cause = error.cause if isinstance(error, BusError) else str(error)
            self._refuse(event.id if isinstance(event, protocol.Letter) else None, cause)

    def _refuse(self, letter: int | None, why: str) -> None:
        if letter is None:
            self._faults.append(f"from {self._machine}: {why}")
        else:
            self._answers.append(
                protocol.Receipt(type="receipt", id=letter, state="refused", note=why)
            )

    def _copy_of(self, origin: int | None) -> Message | None:
        found = self._store.value(SQL["by_origin"], machine=self._machine, origin=origin)
        return storage.get(self._store, found) if found else None

    def _find_mailbox(self, name: str, is_queued: bool) -> Agent:
        """Looks only at names and ids, since a search of tmux windows would start a program."""
        if is_queued:
            return registry.queue(self._store, registry.queue_id(name))
        agent = addressing.identify(self._store, name) if protocol.is_name(name) else None
        if agent is None or agent.kind not in ("session", "script", "human"):
            raise NotFoundError(f"it has no agent {text.line(name, 80)!r}")
        return agent

    def _deliver(self, letter: protocol.Letter) -> None:
        store = self._store
        draft = _draft(letter, store.now)
        storage.check(draft)
        ours = letter.follows_yours and receipts.sent_to(store, self._machine, letter.follows_yours)
        if ours and letter.is_for_its_sender:
            message_id = self._answer(letter, draft, ours)
        else:
            recipient = self._mailbox(letter.to, letter.is_queued)
            about = ours or (self._copy_of(letter.follows_mine) if letter.follows_mine else None)
            message_id = self._insert(letter, recipient, draft, about)
        if message_id:
            receipts.link(store, self._machine, message_id, letter.id)

    def _insert(
        self, letter: protocol.Letter, to: Agent, draft: Draft, about: Message | None
    ) -> int:
        store, sender = self._store, self._sender(letter.sender).agent_id
        registry.note_if_empty(store, to)
        is_an_answer = about and about.from_agent == to.agent_id and letter.kind == "reply"
        marked = draft.but(origin=None if is_an_answer else sender)
        message_id = finish.replace_and_insert(store, sender, to, marked, about=about)
        if to.never_asks:
            holds.screen(store, to, [message_id])
        storage.check_room(store, to)
        return message_id

    def _answer(self, letter: protocol.Letter, draft: Draft, ours: Message) -> int | None:
        """Stores a follow-up to a message sent from here, which it may end."""
        store, author = self._store, self._sender(letter.sender)
        recipient = registry.get(store, ours.from_agent)
        if ours.is_job and not ours.is_open and letter.ends in ("expired", "cancelled"):
            # Both sides gave it up, and its sender knows already.
            self._answers.append(protocol.Receipt(type="receipt", id=letter.id, state="done"))
            return None
        is_awaited = letter.ends and ours.is_open and ours.kind in ("request", "delegate")
        if letter.ends and (ours.is_open or not ours.is_job):
            reader = None if letter.sender == SYSTEM else author
            note = receipts.with_source(self._machine, letter.note)
            states.end(store, [ours.id], letter.ends, reader=reader, note=note, tells=False)
            if reader:
                finish.mark_answered(store, ours)
        if is_awaited:  # It was asked for, so a full mailbox does not turn it away.
            lane, outcome = (
                (delivery.OUTCOME, letter.ends) if ours.is_job else (delivery.ANSWER, None)
            )
            answer = draft.but(kind="reply")
            return storage.insert(
                store, author.agent_id, recipient, answer, about=ours, lane=lane, outcome=outcome
            )
        if recipient.kind == "system":
            raise NotFoundError(f"{recipient.name} reads no mail")
        return self._insert(letter, recipient, draft, ours)

    def _withdraw(self, withdrawal: protocol.Withdrawal) -> None:
        if copy := self._copy_of(withdrawal.id):
            note = receipts.with_source(self._machine, withdrawal.note)
            why = note or f"{self._machine} withdrew it"
            receipts.withdraw(self._store, copy, why, is_expired=withdrawal.is_expired)


def _draft(letter: protocol.Letter, now: int) -> Draft:
    return Draft(
        body=letter.body,
        queue=letter.to if letter.is_queued else None,
        kind=letter.kind,
        subject=letter.subject,
        urgency=letter.urgency,
        latest=letter.latest,
        ttl=None if letter.expires_at is None else max(0, letter.expires_at - now) / 1000,
        priority=letter.priority,
        tries=letter.tries,
        timeout=None if letter.timeout is None else letter.timeout / 1000,
    )
