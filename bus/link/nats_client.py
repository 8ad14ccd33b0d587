"""One connection to NATS, and what the link keeps there.

    stream BUS             bus.frames.TO.FROM: packets, each kept until it is acknowledged
    bucket BUS_MACHINES    each machine's presence, under its name
    bus.running.NAME       answered by the link that runs under that name

Nothing there is the only copy, so the server may lose any of it.
"""

import asyncio
import re
import ssl
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import nats.errors
import nkeys  # type: ignore[import-untyped]
from nats.aio.client import Client, RawCredentials
from nats.aio.msg import Msg
from nats.js import api, errors, kv

from bus.errors import RefusedError
from bus.link import protocol
from bus.link.credentials import Access
from bus.system import clock

STREAM = "BUS"
BUCKET = "BUS_MACHINES"

_BUCKET_STREAM, _KEY = f"KV_{BUCKET}", f"$KV.{BUCKET}."
_KEPT, _CONSUMER_KEPT = 30 * 86_400, 60  # Seconds.
_STREAM_BYTES = (1 << 30, 256 << 20, 64 << 20, 16 << 20, 4 << 20)
_BUCKET_BYTES = (None, 4 << 20)  # A size only where the account requires one.
_UNACKNOWLEDGED = 32
_TIMEOUT = 10

# By JetStream's error code.
_SIZE_LIMITS = {
    10002: "the account has under 8 MiB free for JetStream; raise its max_file",
    10047: "the server or the account has under 8 MiB free for JetStream; "
    "raise its max_file_store, or the account's max_file",
    10113: "the account wants a size for each stream; turn off its max_bytes_required",
    10122: "the account caps each stream at under 4 MiB; raise its disk_max_stream_bytes",
}
_LIMITS = _SIZE_LIMITS | {
    10026: "the account may have no more consumers; raise its max_consumers",
    10027: "the account has no room for the link's two streams; raise its max_streams",
    10121: f"the account's max_ack_pending is too low; make it at least {_UNACKNOWLEDGED}",
}
_PERMISSIONS = ("$JS.API.>", "$JS.ACK.>", "$JS.FC.>", _KEY + ">", "bus.>", "_INBOX.>")
_DENIAL = re.compile(r'permissions violation for (publish|subscription) to "([^"]+)"', re.I)

FAULTS = (nats.errors.Error, OSError)
"""What a connection that is worth trying again may raise."""


class RejectedError(ConnectionError):
    """The server and the link do not trust each other, or a setting there keeps the link out."""


class Announcement(NamedTuple):
    name: str
    value: bytes | None
    """Empty once the machine has given up that name."""
    made_at: int


class _Client(Client):
    """A client that survives a subject or a header that is not UTF-8.

    nats-py stops reading at one, and the server would offer it first on every connection.
    """

    def __init__(self) -> None:
        super().__init__()
        self.published: deque[str] = deque(maxlen=2 * _UNACKNOWLEDGED)
        """The latest subjects, since nats-py reports a refused one only in lower case."""

    async def publish(self, subject: str, *more: Any, **options: Any) -> None:
        self.published.append(subject)
        await super().publish(subject, *more, **options)

    async def _process_msg(
        self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes
    ) -> None:
        legible = subject.decode(errors="replace").encode()
        await super()._process_msg(sid, legible, reply, data, headers)

    async def _process_headers(self, headers: bytes) -> dict[str, str] | None:
        with suppress(IndexError, UnicodeDecodeError):
            return await super()._process_headers(headers)
        return None


def subject(to: str, sender: str) -> str:
    return f"bus.frames.{to}.{sender}"


class Server:
    def __init__(self, access: Access, name: str) -> None:
        self._access, self._name = access, name
        self._client = _Client()
        self._jetstream = self._client.jetstream(timeout=_TIMEOUT)
        self._arrivals: asyncio.Queue[Msg] = asyncio.Queue()
        self._revision: int | None = None
        self._listed_at = 0
        self._fault: Exception | None = None
        self._endings: asyncio.Queue[Exception] = asyncio.Queue()

    async def connect(self) -> None:
        async def on_error(error: Exception) -> None:
            self._fault = error
            # The server drops what it does not permit, so the request itself would only time out.
            if denial := _DENIAL.search(str(error)):
                self._endings.put_nowait(_denied(denial[1], denial[2], self._client.published))

        async def on_closed() -> None:
            self._endings.put_nowait(ConnectionError("the connection was lost"))

        access = self._access
        secrets: dict[str, Any] = dict(access.secrets)
        if creds := secrets.get("user_credentials"):
            secrets["user_credentials"] = RawCredentials(creds + "\n")
        try:
            # The link reconnects by starting over, and so only ever to the address it was given.
            await self._client.connect(
                access.url,
                name=f"bus link {self._name}",
                tls=access.tls,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                connect_timeout=_TIMEOUT,
                error_cb=on_error,
                closed_cb=on_closed,
                **secrets,
            )
        except FAULTS as error:
            raise _explained(self._fault or error, self._greeting, access) from None
        except (ValueError, nkeys.NkeysError):
            raise RefusedError("the seed in --nkey or --creds is not valid; correct it") from None
        is_guarded = self._greeting.get("auth_required") or self._greeting.get("tls_verify")
        if access.has_credentials and not is_guarded:
            raise RejectedError(
                "the server asks for no credentials, so anyone could send mail through it; "
                "turn on its authorization"
            )
        if self._client.max_payload < 2 * protocol.PACKET_DATA:
            raise RejectedError("the server's max_payload is too small; make it at least 256KB")

    @property
    def _greeting(self) -> dict[str, Any]:
        return self._client._server_info  # nats-py has no public view of the server's INFO.

    async def prepare(self) -> None:
        """Makes the bucket and the stream. One that exists is left as its operator set it up."""
        jetstream = self._jetstream
        try:  # The bucket comes first, since the stream may take all the room that is left.
            await jetstream.stream_info(_BUCKET_STREAM)
        except errors.ServiceUnavailableError:
            raise ConnectionError(
                "JetStream does not answer; start the server with -js, "
                "and enable it for this account"
            ) from None
        except errors.NotFoundError:
            add_bucket = partial(jetstream.create_key_value, bucket=BUCKET, ttl=_KEPT)
            await _add_largest(add_bucket, _BUCKET_BYTES)
        self._bucket = await jetstream.key_value(BUCKET)
        try:
            await jetstream.stream_info(STREAM)
        except errors.NotFoundError:
            add_stream = partial(
                jetstream.add_stream,
                name=STREAM,
                subjects=[subject("*", "*")],
                retention=api.RetentionPolicy.WORK_QUEUE,
                storage=api.StorageType.FILE,
                discard=api.DiscardPolicy.NEW,
                max_age=_KEPT,
            )
            await _add_largest(add_stream, _STREAM_BYTES)

    async def close(self) -> None:
        with suppress(*FAULTS):
            await asyncio.wait_for(self._client.close(), 1)

    async def until_lost(self) -> None:
        """Raises once the connection closes, or the server denies a permission."""
        raise await self._endings.get()

    async def is_running(self, name: str, *, must_be_sure: bool) -> bool:
        """Whether a link answers to the name. `must_be_sure` waits longer, in case it is busy."""
        seconds = _TIMEOUT if must_be_sure else 2
        try:
            await self._client.request(f"bus.running.{name}", timeout=seconds)
        except (nats.errors.NoRespondersError, TimeoutError):
            return False
        return True

    async def holder_of(self, name: str) -> protocol.Presence | None:
        """Returns the last announcement under this name."""
        try:
            entry = await self._bucket.get(name)
        except errors.KeyNotFoundError:
            return None
        if name == self._name:
            self._revision = entry.revision
        try:
            return protocol.parse_presence(entry.value or b"")
        except protocol.MalformedError:  # It may be a later release's, so the name is still taken.
            return protocol.Presence(version=1, life="0" * 16, marks={}, roster=[])

    async def give_up(self, name: str) -> None:
        await self._bucket.delete(name)

    async def announce(self, presence: protocol.Presence) -> None:
        """Stores the presence. Raises if another link has written under this name meanwhile."""
        value = presence.model_dump_json().encode()
        if self._revision is None:
            self._revision = await self._bucket.create(self._name, value)
        else:
            self._revision = await self._bucket.update(self._name, value, last=self._revision)

    async def last_announcements(self) -> list[Announcement]:
        """Returns the last announcement of each other machine.

        It asks for each by name, because a watcher's replay can leave one out.
        nats-server lists what to replay and counts it at different moments. In place of an entry
        that is replaced in between, it sends the next one twice, and then says that none is left.
        """
        stream = (await self._jetstream.stream_info(_BUCKET_STREAM, _KEY + "*")).state
        self._listed_at = stream.last_seq
        names = (key.removeprefix(_KEY) for key in stream.subjects or ())
        found = []
        for name in filter(self._is_peer, names):
            last = await self._jetstream.get_last_msg(_BUCKET_STREAM, _KEY + name)
            has_left = (last.headers or {}).get(kv.KV_OP) == kv.KV_DEL
            # The server's clock may be ahead of this one.
            made_at = min(round(last.time.timestamp() * 1000), clock.now()) if last.time else 0
            if last.data or has_left:  # A key that was purged or has aged out says nothing.
                found.append(Announcement(name, last.data, made_at))
        return found

    async def later_announcements(self) -> AsyncIterator[Announcement]:
        """Yields the announcements made since `last_announcements` began."""
        async for entry in await self._bucket.watchall(inactive_threshold=_CONSUMER_KEPT):
            if entry is None or (entry.revision or 0) <= self._listed_at:
                continue
            if self._is_peer(entry.key) and (entry.value or entry.operation == kv.KV_DEL):
                yield Announcement(entry.key, entry.value, clock.now())

    def _is_peer(self, key: str) -> bool:
        return key != self._name and bool(protocol.MACHINE_NAME.fullmatch(key))

    async def listen(self) -> None:
        """Starts receiving. It replaces the old consumer, which would wait for lost acks first."""

        async def answer(question: Msg) -> None:
            await question.respond(b"")

        await self._client.subscribe(f"bus.running.{self._name}", cb=answer)
        inbox = self._client.new_inbox()
        await self._client.subscribe(inbox, cb=self._arrivals.put)
        with suppress(errors.NotFoundError):
            await self._jetstream.delete_consumer(STREAM, self._name)
        await self._jetstream.add_consumer(
            STREAM,
            durable_name=self._name,
            filter_subject=subject(self._name, "*"),
            deliver_subject=inbox,
            ack_policy=api.AckPolicy.EXPLICIT,
            max_ack_pending=_UNACKNOWLEDGED,
            inactive_threshold=_CONSUMER_KEPT,  # Or each machine that ever linked leaves one.
        )

    async def check(self) -> None:
        """Raises if the consumer has been deleted, which nothing else would show."""
        await self._jetstream.consumer_info(STREAM, self._name)

    async def arrivals(self) -> list[Msg]:
        """Waits for payloads. Returns about a packet's worth at most, to keep commits short."""
        batch = [await self._arrivals.get()]
        while not self._arrivals.empty() and sum(len(m.data) for m in batch) < protocol.PACKET_DATA:
            batch.append(self._arrivals.get_nowait())
        return batch

    async def publish(self, machine: str, packet: protocol.Packet) -> str | None:
        """Sends a packet. Returns the server's reason if it has no room."""
        try:
            await self._jetstream.publish(subject(machine, self._name), packet.encode())
        except errors.APIError as error:
            return error.description or "no reason given"
        return None

    async def holds_packets_for(self, machine: str) -> bool:
        info = await self._jetstream.stream_info(STREAM, subject(machine, self._name))
        return bool(info.state.subjects)

    async def drop_packets_for(self, machine: str) -> None:
        with suppress(errors.APIError):  # An operator may have forbidden it.
            await self._jetstream.purge_stream(STREAM, subject=subject(machine, self._name))

    async def last_packet_for(self, machine: str) -> protocol.Packet | None:
        try:
            last = await self._jetstream.get_last_msg(STREAM, subject(machine, self._name))
        except errors.NotFoundError:
            return None
        return protocol.parse_packet(last.data or b"")


async def _add_largest(add: Callable[..., Awaitable[object]], sizes: Iterable[int | None]) -> None:
    """Adds a stream with the first size that is allowed. The server reserves all of it at once."""
    for size in sizes:
        try:
            await add(max_bytes=size)
            return
        except errors.APIError as error:
            if error.err_code not in _SIZE_LIMITS:
                raise
            refusal = error
    raise refusal


def with_remedy(fault: Exception) -> Exception:
    """Turns JetStream's refusal into words that name the setting to change. Others pass."""
    if not isinstance(fault, errors.APIError):
        return fault
    if fault.err_code in _LIMITS:
        return RejectedError(_LIMITS[fault.err_code])
    reason = fault.description or "no reason given"
    return ConnectionError(f"JetStream refused a request ({reason}); see the server's log")


def _denied(action: str, refused: str, published: Iterable[str]) -> RejectedError:
    verb = "publish" if action.lower() == "publish" else "subscribe"
    refused = next((each for each in published if each.lower() == refused.lower()), refused)
    wanted = next((p for p in _PERMISSIONS if refused.lower().startswith(p[:-1].lower())), refused)
    start = wanted.removesuffix(">")
    return RejectedError(
        f"the server does not let this user {verb} to {start}{refused[len(start) :]}; "
        f"allow {wanted} in the user's {verb} permissions"
    )


def _explained(error: Exception, greeting: dict[str, Any], access: Access) -> Exception:
    if isinstance(error, ssl.SSLCertVerificationError):
        return RejectedError(
            f"the server's certificate is not trusted ({error.verify_message}); "
            "use the host name that it is for, and give its authority with --ca"
        )
    if isinstance(error, ConnectionRefusedError):
        return ConnectionError("no server listens there")
    if isinstance(error, nats.errors.SecureConnWantedError):
        return RejectedError("the server does not offer TLS; give it a certificate")
    if "authorization violation" in str(error).lower():
        if not access.has_credentials:
            return RejectedError(
                "the server wants credentials; give --token-file, --creds or --nkey"
            )
        return RejectedError("the server refused the credentials; give those that it expects")
    # Under TLS 1.3 a client learns that its certificate was refused only by being cut off.
    if greeting.get("tls_verify") and not isinstance(error, TimeoutError):
        return RejectedError("the server wants a client certificate that it trusts; give --cert")
    return error
