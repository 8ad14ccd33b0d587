"""A page's server-sent events. Each holds the sections that have changed since the last."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable

from bus.api.whole import Bus
from bus.board import morning, views
from bus.board.threads import BusThreads
from bus.board.views import Json, View
from bus.errors import BusError

_Look = Callable[[Bus, View], Json]
_FIRST_PAINT = 0.3  # Seconds in which the browser has the cores to itself.


async def events(threads: BusThreads, view: View) -> AsyncIterator[str]:
    """Yields the quick sections first. Those that read all of history follow at their own pace."""
    found: asyncio.Queue[Json | asyncio.Task[None]] = asyncio.Queue()
    tasks: list[asyncio.Task[None]] = []

    async def follow(look: _Look, rest: float, delay: float) -> None:
        await asyncio.sleep(delay)
        is_slow = look is not views.sections
        async for _ in threads.changes():
            began = time.monotonic()
            try:
                now = await threads.call(
                    lambda bus: look(bus, view), "history" if is_slow else "quick"
                )
                found.put_nowait(now if is_slow else now | {"problem": None})
            except BusError as error:
                found.put_nowait({"problem": str(error)})
            took = time.monotonic() - began
            await found.join()  # So that nothing piles up for a page that reads slowly.
            await asyncio.sleep(min(took, 1) * rest)

    def start(look: _Look, rest: float, delay: float = 0) -> None:
        """Looks at each change, then rests `rest` times as long, to leave the cores to others."""
        tasks.append(asyncio.create_task(follow(look, rest, delay)))
        tasks[-1].add_done_callback(found.put_nowait)

    sent: Json = {}
    try:
        start(views.sections, 1)
        while not isinstance(now := await found.get(), asyncio.Task):
            is_first = not sent
            if news := {name: part for name, part in now.items() if sent.get(name, ...) != part}:
                sent |= news
                yield f"data: {json.dumps(news)}\n\n"
            found.task_done()
            if is_first:
                if view.search:
                    start(views.matches, 3)
                if view.tab == "review":
                    start(morning.reviews, 20)
                start(views.totals, 20, _FIRST_PAINT)
        now.result()  # The board is stopping, or this raises what went wrong.
    finally:
        for task in tasks:
            task.cancel()
