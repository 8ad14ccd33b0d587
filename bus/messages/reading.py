"""Mail that a command has taken, and that counts as read only once that is confirmed."""

from __future__ import annotations

from bus.messages import receive, tries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Self

    from bus.agents.model import Agent
    from bus.kinds import Via
    from bus.messages.model import Message
    from bus.store.database import Store


class Reading:
    """Handle `messages` inside a `with` block. If the block raises, they are offered again."""

    def __init__(self, store: Store, reader: Agent, ids: list[int]) -> None:
        self._store, self._reader = store, reader
        # An agent's hook confirms it, on finding the message in its main thread's tool result.
        self.is_confirmed_by_hook = bool(reader.hooked and reader.is_live)
        via: Via = "shell" if self.is_confirmed_by_hook else "lease"
        self._taken = receive.claim(store, reader, ids, via, lease=receive.DEFAULT_LEASE)
        self.messages: list[Message] = self._taken
        self.more = 0
        """How many unread messages did not fit this page."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.give_back() if error else self.confirm()

    def confirm(self) -> None:
        if self._taken and not self.is_confirmed_by_hook:
            with self._store.write() as store:
                receive.confirm(store, self._reader, receive.still_held(store, self._taken))

    def give_back(self) -> None:
        if self._taken:
            with self._store.write() as store:
                for message in receive.still_held(store, self._taken):
                    tries.put_back(store, message, "its reader failed before passing it on")
