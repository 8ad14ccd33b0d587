"""Addresses on other machines: `name@machine`, `@group@machine` and the queue `name@machine`.

Each has a mailbox here, as recipient and as sender. Mail stays unread in that mailbox until
`bus link` brings a receipt for it. `bus send` loads this module, so it is on the fast path.
"""

from __future__ import annotations

from bus import text
from bus.agents import registry
from bus.agents.model import HUMAN, SYSTEM, Agent
from bus.errors import NotFoundError, UsageError
from bus.fast.record import Record
from bus.store.database import Store, queries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.kinds import LinkState

SQL = queries(__file__)

TOPIC = "link"
"""A link listens here as `running` for as long as it runs, and as `connected` while it is."""


class Here(Record):
    """The row of the table `link`. `life` is this database's id."""

    name: str
    life: str
    former_life: str | None
    scanned: int
    server: str | None
    connected_at: int | None
    trouble: str | None


class Machine(Record):
    """A row of the table `machines`. `life` is its database id; the counts are of packets."""

    name: str
    life: str
    heard_at: int
    forgotten_at: int | None
    packed: int
    confirmed: int
    confirmed_crc: int
    landed: int
    landed_crc: int


def here(store: Store) -> Here | None:
    return store.one(Here, SQL["here"])


def find(store: Store, name: str) -> Machine | None:
    return store.one(Machine, SQL["machine"], machine=name)


def ever_heard(store: Store) -> list[Machine]:
    return store.all(Machine, SQL["machines"])


def known(store: Store) -> list[Machine]:
    return [other for other in ever_heard(store) if other.forgotten_at is None]


def machine(store: Store, name: str) -> Machine:
    if (found := find(store, name.casefold())) and found.forgotten_at is None:
        return found
    problem = f"no machine {text.line(name, 80)!r}"
    if here(store) is None:
        raise NotFoundError(f"{problem}, as this bus is not linked; see `bus link run --help`")
    names = ", ".join(other.name for other in known(store)) or "none"
    raise NotFoundError(f"{problem} (known: {names}); one is known once `bus link` runs on both")


def id_there(store: Store, message_id: int) -> int | str:
    """Returns a message's id on the machine that it came from, or else `ID@THIS-MACHINE`."""
    own = here(store)
    origin: int | None = store.value(SQL["origin"], message=message_id)
    return origin or (f"{message_id}@{own.name}" if own else message_id)


def machine_of(address: str) -> str:
    return address.rpartition("@")[2]


def localised(store: Store, target: str) -> str:
    """Removes this machine's own name, so that one address works on every machine."""
    name, _, where = target.rpartition("@")
    own = here(store)
    return name if own and name and where.casefold() == own.name else target


def mailbox_for(store: Store, name: str, where: str) -> Agent:
    """Finds or makes a remote agent's mailbox. It is not live until its machine announces it."""
    address = f"{name}@{where}"
    if found := registry.named(store, address):
        return found
    made = registry.create(store, "remote", address.casefold(), address)
    registry.update(store, made, status="dead")
    return made


def queue_id(store: Store, address: str) -> str:
    group, _, where = address.rpartition("@")
    return f"{registry.queue_id(group)}@{machine(store, where).name}"


def recipients(store: Store, target: str) -> list[Agent]:
    """Returns the mailboxes of a name, which need not exist there, or of a group as last heard."""
    name, _, given = target.rpartition("@")
    where = machine(store, given).name
    if not name.startswith("@"):
        name = "-".join(name.split())
        if name.casefold() == SYSTEM:
            raise NotFoundError(f"{target} only sends; choose a recipient from `bus list`")
        is_person = name.casefold() == HUMAN
        return [mailbox_for(store, HUMAN if is_person else registry.check_name(name), where)]
    if name.casefold() == "@project":
        raise UsageError(f"@project is for this machine; use @all@{where}, or a group there")
    if name.casefold() == "@all":
        reached = [a for a in registry.listed(store) if a.agent_id.endswith(f"@{where}")]
    else:
        reached = registry.members(store, queue_id(store, target))
    if not reached:
        raise NotFoundError(f"{target} reaches no live agent; `bus list` shows who is there")
    return reached


def link_state(store: Store) -> LinkState:
    roles = store.signals.roles(TOPIC)
    return "connected" if "connected" in roles else "connecting" if roles else "stopped"


def forecast(store: Store, mailbox: Agent) -> str:
    """Says what happens next to mail that is stored in a remote agent's mailbox."""
    where = find(store, machine_of(mailbox.agent_id))
    words = {
        "connected": f"`bus link` is carrying it to {mailbox.name}",
        "connecting": f"it leaves for {mailbox.name} once `bus link` reaches its server",
        "stopped": f"`bus link` is not running, and carries it to {mailbox.name} once it is",
    }[link_state(store)]
    if where:
        words += f" ({where.name} was last heard {text.age(store.now - where.heard_at)})"
    if not mailbox.is_live and not mailbox.agent_id.startswith(HUMAN + "@"):
        words += "; that name is not listed there, and if it is unknown the message fails"
    return words
