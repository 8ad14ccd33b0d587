"""What is sent between machines, and its validation.

Each direction between two machines is one sequence of JSON lines, cut into numbered packets. A
line may span packets, so a body may be larger than the server's payload limit.
"""

import re
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from bus import text
from bus.agents import registry
from bus.kinds import Ending

PACKET_DATA = 128 << 10
MAX_ROSTER = 1000
MACHINE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,31}")

_PACKET_HEAD = re.compile(rb"bus1 ([0-9a-f]{16}) ([0-9a-f]{16}) (\d{1,18})\n")


def is_name(name: str) -> bool:
    return bool(name) and registry.slug(name) == name


def _name(name: str) -> str:
    if not is_name(name):
        raise ValueError("not a name")
    return name


Name = Annotated[str, AfterValidator(_name)]
Number = Annotated[int, Field(ge=0, lt=1 << 62)]
Note = Annotated[str, AfterValidator(lambda words: text.line(words, 400))]
DatabaseId = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
State = Literal["new", "claimed", "read", "refused", Ending]


class _Shape(BaseModel):
    """Unknown fields are ignored, so that a later release can add some."""

    model_config = ConfigDict(strict=True)


class Letter(_Shape):
    """A message. `storage.check` holds its fields to their limits, as for a local one."""

    type: Literal["letter"]
    id: Number
    sender: Name
    to: str
    is_queued: bool = False
    kind: str = "notify"
    urgency: str = "high"
    subject: str | None = None
    body: str
    latest: str | None = None
    expires_at: Number | None = None
    priority: int = 0
    tries: int = 3
    timeout: Number | None = None
    follows_mine: Number | None = None
    """An earlier letter from the same machine."""
    follows_yours: Number | None = None
    is_for_its_sender: bool = False
    """It goes to whoever sent `follows_yours`, whose name may have changed since."""
    ends: Ending | None = None
    """It is the answer to `follows_yours`, or that job's outcome."""
    note: Note | None = None


class Receipt(_Shape):
    """What has become of a letter. `read` is for a request that is yet to be answered."""

    type: Literal["receipt"]
    id: Number
    state: State
    is_read: bool = False
    holder: Name | None = None
    note: Note | None = None


class Withdrawal(_Shape):
    """Says that a letter has ended on the machine that sent it."""

    type: Literal["withdrawal"]
    id: Number
    is_expired: bool = False
    note: Note | None = None


Event = Letter | Receipt | Withdrawal
_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])


class _LetterHead(_Shape):
    type: Literal["letter"]
    id: Number


class MalformedError(ValueError):
    def __init__(self, error: ValidationError, letter: int | None = None) -> None:
        first = error.errors(include_input=False)[0]
        super().__init__(text.line(f"{'.'.join(map(str, first['loc']))} {first['msg']}"))
        self.letter = letter
        """The letter's id, if that much could be read, so that it can be sent back."""


def encode_events(events: Iterable[Event]) -> bytes:
    return b"".join(_EVENT.dump_json(event, exclude_defaults=True) + b"\n" for event in events)


def parse_event(line: bytes) -> Event:
    try:
        return _EVENT.validate_json(line)
    except ValidationError as error:
        try:
            letter = _LetterHead.model_validate_json(line).id
        except ValidationError:
            letter = None
        raise MalformedError(error, letter) from None


class Mark(_Shape):
    """A machine's packet counts with one database of another machine."""

    life: DatabaseId
    packed: Number
    confirmed: Number
    landed: Number
    landed_crc: Number
    """Lets a sender that was restored from a backup see that it has reused packet numbers."""


class Presence(_Shape):
    """What a machine keeps on the server under its name."""

    version: Literal[1]
    life: DatabaseId
    marks: dict[str, Mark]
    roster: Annotated[list[tuple[str, str | None]], Field(max_length=MAX_ROSTER)]
    """Each live agent's name, with each of its groups."""


def parse_presence(value: bytes) -> Presence:
    try:
        return Presence.model_validate_json(value)
    except ValidationError as error:
        raise MalformedError(error) from None


class Packet(NamedTuple):
    from_database: str
    to_database: str
    number: int
    data: bytes

    def encode(self) -> bytes:
        return f"bus1 {self.from_database} {self.to_database} {self.number}\n".encode() + self.data


def parse_packet(payload: bytes) -> Packet | None:
    if head := _PACKET_HEAD.match(payload):
        return Packet(head[1].decode(), head[2].decode(), int(head[3]), payload[head.end() :])
    return None
