"""Where hooks and monitors, which must not fail aloud, leave their errors for `bus doctor`."""

import os
import time

from bus import text

_MOST = 64 * 1024


def _open(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600)


def write(database: str, words: str) -> None:
    entry = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text.line(words, 1000)}\n"
    path = database + "-errors.log"
    try:
        if os.path.lexists(path) and os.lstat(path).st_size > _MOST:
            os.replace(path, path + ".old")
        with open(path, "a", encoding="utf-8", errors="replace", opener=_open) as log:
            log.write(entry)
    except OSError:
        pass  # The fault being reported is often that this folder cannot be written.


def read(database: str) -> list[str]:
    try:
        with open(
            database + "-errors.log", encoding="utf-8", errors="replace", opener=_open
        ) as log:
            return log.read(2 * _MOST).splitlines()
    except OSError:
        return []
