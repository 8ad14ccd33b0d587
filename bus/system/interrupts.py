"""Handles signals for the length of a block, in a call that a user's program may make."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def handled(handler: Callable[[int], None], *numbers: int) -> Iterator[None]:
    """Does nothing outside the main thread, where Python allows no handler to be set."""
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {n: signal.signal(n, lambda number, _: handler(number)) for n in numbers if is_main}
    try:
        yield
    finally:
        for number, before in earlier.items():
            signal.signal(number, before)
