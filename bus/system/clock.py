"""The two clocks of the schema, in milliseconds."""

import time


def now() -> int:
    return time.time_ns() // 1_000_000


def tick() -> int:
    """Shared by all processes, still while the machine sleeps, and reset by a reboot."""
    return time.monotonic_ns() // 1_000_000
