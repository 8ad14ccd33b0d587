"""The base of all sources. A source says which of its items differ from those last seen."""

import hashlib
import time
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Self

from bus.watch.monitors import diffs
from bus.watch.redaction import Redactor

LARGEST_REPLY = 10 << 20


class StoppedError(Exception):
    """The monitor was stopped during a look. This is not reported as a failure."""


class Item(NamedTuple):
    digest: str
    content: str | None = None
    is_news: bool = True
    """If False, the baseline is updated and no change is reported."""

    @classmethod
    def of(cls, content: str, redact: Callable[[str], str] = str) -> Self:
        """Makes an item. Hashes the text before redaction, since the known secrets can change."""
        raw = content.encode(errors="replace")
        return cls(hashlib.sha256(raw).hexdigest(), redact(raw.decode()))


Known = Mapping[str, str]
"""Each item's digest, by key."""
Found = dict[str, Item | None]
"""The items that differ from what is known. None stands for one that is gone."""


class Source:
    def __init__(self, interval: int, secrets: Iterable[str] = ()) -> None:
        self.redact = Redactor(secrets)
        self._interval = interval / 1000
        self._looked_at: float | None = None

    def follow(self, wake: Callable[[], None]) -> None:
        """From now on, calls `wake` when a look has become due early."""

    def wait(self) -> float:
        """Returns the seconds until the next look, by the wall clock, which counts sleep."""
        if self._looked_at is None or (passed := time.time() - self._looked_at) < 0:
            return 0
        return self._interval - passed

    def look(self, known: Known) -> Found:
        """Returns the items that changed. Raises BusError if the source cannot be read."""
        try:
            items = self.read(known)
        finally:
            self._looked_at = time.time()
        gone: Found = dict.fromkeys(known.keys() - items.keys())
        return gone | {key: item for key, item in items.items() if item.digest != known.get(key)}

    def read(self, known: Known) -> dict[str, Item]:
        """Returns every item, as it is now."""
        raise NotImplementedError

    def describe(self, key: str, before: Item | None, after: Item | None) -> list[str]:
        old, new = (item.content if item else "" for item in (before, after))
        if old is None or new is None:
            return []
        old, new = self.redact(old), self.redact(new)
        if before and after and old == new:
            return ["(only a secret or the encoding differs)"]
        return diffs.between(old, new)

    def close(self) -> None:
        pass
