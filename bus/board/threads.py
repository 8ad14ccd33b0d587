"""Runs API calls on threads that each hold a `Bus`, and tells the event loop of changes."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, TypeVar, get_args

from bus.agents.model import HUMAN
from bus.api.whole import Bus
from bus.errors import BusError

T = TypeVar("T")

Lane = Literal["quick", "history", "drafts", "checks"]
"""Each but the first has one thread: so its work delays no other request, and keeps its order."""

_PAUSE = 0.01  # Seconds between two reports of change, so that a burst of commits makes few.


class BusThreads:
    def __init__(self, path: str) -> None:
        self._path = path
        self._local = threading.local()
        self._lanes = {
            lane: ThreadPoolExecutor(4 if lane == "quick" else 1, f"board-{lane}")
            for lane in get_args(Lane)
        }
        self._watchers: set[asyncio.Event] = set()
        self._is_stopped = False

    async def call(self, work: Callable[[Bus], T], lane: Lane = "quick") -> T:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._lanes[lane], self._with_bus, work)

    def prepare(self, work: Callable[[Bus], object]) -> None:
        """Runs `work` only so that it is quicker next time, when a fault in it is met again."""
        self._lanes["quick"].submit(self._with_bus, work)

    def _with_bus(self, work: Callable[[Bus], T]) -> T:
        if not hasattr(self._local, "bus"):
            self._local.bus = Bus(self._path, me=HUMAN)
        return work(self._local.bus)

    async def changes(self) -> AsyncIterator[None]:
        """Yields now, then whenever something may have changed, until the board stops."""
        changed = asyncio.Event()
        self._watchers.add(changed)
        try:
            while not self._is_stopped:
                changed.clear()
                yield
                await changed.wait()
        finally:
            self._watchers.discard(changed)

    def start(self) -> None:
        threading.Thread(
            target=self._listen, args=[asyncio.get_running_loop()], daemon=True
        ).start()

    def stop(self) -> None:
        self._is_stopped = True
        self._report()

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        while not self._is_stopped:
            try:
                with Bus(self._path, me=HUMAN) as bus:
                    for _ in bus.changes():
                        if self._is_stopped or bus.store.is_replaced():
                            break
                        loop.call_soon_threadsafe(self._report)
                        time.sleep(_PAUSE)
            except (BusError, OSError):  # The page meets the same fault when it looks, and says so.
                loop.call_soon_threadsafe(self._report)
                time.sleep(1)

    def _report(self) -> None:
        for changed in self._watchers:
            changed.set()
