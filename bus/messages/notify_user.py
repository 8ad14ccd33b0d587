"""Gets the person's attention: a tmux message, and their notification command if they set one."""

from __future__ import annotations

from bus import settings, text
from bus.agents import registry
from bus.errors import BusError
from bus.store import error_log
from bus.store.database import queries
from bus.system import processes, tmux

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bus.store.database import Store

SQL = queries(__file__)

AFTER_COMMIT = "notify_user"
"""The key of the announcement in `Store.after_commit`."""


def arrange(store: Store, sender: str, message_id: int) -> None:
    """Has new mail for `human` announced once it is stored.

    An agent's commands may run in a sandbox that cannot reach tmux, so its wake monitor does this.
    """
    if registry.wake_method(store, registry.get(store, sender)) not in (None, "headless"):
        store.notify(sender)
    else:
        store.after_commit[AFTER_COMMIT] = lambda: announce(store, message_id)


def announce(store: Store, message_id: int) -> None:
    for sender, words in store.rows(SQL["preview"], id=message_id):
        tell(store, f"#{message_id} from {sender}: {text.line(words, 160)}")


def tell(store: Store, words: str) -> None:
    """Shows the words if it can. What they announce is in the database either way."""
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
