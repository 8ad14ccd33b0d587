"""Gets the person's attention: a tmux message, and their notification command if they set one."""

from __future__ import annotations

from bus import settings, text
from bus.agents import registry
from bus.errors import BusError
from bus.messages import storage
from bus.store import error_log
from bus.store.database import queries
from bus.system import processes, tmux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.store.database import Store

SQL = queries(__file__)


def arrange(store: Store, sender: str, message_id: int) -> None:
    """Sees to it that new mail for `human` is announced once it is stored.

    An agent's commands may run in a sandbox that cannot reach tmux, so its monitor does this.
    """
    if registry.wake_method(store, registry.get(store, sender)):
        store.notify(sender)
    else:
        store.after_commit["attention"] = lambda: announce(store, message_id)


def announce(store: Store, message_id: int) -> None:
    message = storage.get(store, message_id)
    preview = text.line(message.subject or message.body, 160)
    tell(store, f"#{message.id} from {message.from_name}: {preview}")


def tell(store: Store, words: str) -> None:
    """Best effort: what it announces is in the database whether or not this gets through."""
    words = "bus: " + text.line(words, 300)
    for server in {tmux.here()[0], *store.column(SQL["servers"])} - {None}:
        literal = tmux.unexpanded(words).replace("%", "%%")
        try:
            for client in tmux.run(server, "list-clients", "-F", "#{client_name}"):
                tmux.run(server, "display-message", "-c", client, "-d", "10000", literal)
        except tmux.TmuxError:
            continue
    try:
        if command := settings.load().notify:
            processes.detach([*command, words])
    except (OSError, BusError) as error:
        error_log.write(store.path, f"the notify command did not start: {error}")
