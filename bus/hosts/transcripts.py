"""Reads a host's transcript, a file of JSON lines that only grows, from its end."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_BLOCK = 128 * 1024


def lines_backwards(path: str) -> Iterator[bytes]:
    """Whole lines only: the host may be part way through writing the last."""
    with open(path, "rb", buffering=0) as file:
        end, size, rest, is_last = file.seek(0, os.SEEK_END), _BLOCK, b"", True
        while end:
            start = max(0, end - size)
            rest, *lines = (os.pread(file.fileno(), end - start, start) + rest).split(b"\n")
            if lines and is_last:
                lines, is_last = lines[:-1], False
            yield from reversed(lines)
            end, size = start, size * 2
        if not is_last:
            yield rest
