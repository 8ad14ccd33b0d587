"""Where a body comes from: an argument, `--body` or stdin."""

import os
import sys

from bus.errors import LimitError, UsageError
from bus.mail.model import MAX_BODY

SILENCE = 5
"""Seconds without input after which stdin is taken to be one that will never close."""


def choose(argument: str | None, option: str | None) -> str | None:
    """None if the command line has no body. A lone `-` reads stdin for as long as it takes."""
    if argument is not None and option is not None:
        raise UsageError("the body is given twice; quote it as one argument, or drop --body")
    return from_stdin(is_asked=True) if argument == "-" else argument if option is None else option


def from_stdin(*, is_asked: bool = False) -> str:
    advice = "give the body as an argument, or pass - to read stdin for as long as it takes"
    data = read_stdin(MAX_BODY + 3, None if is_asked else advice)
    if len(data) > MAX_BODY + 3:  # The three are for a byte order mark.
        raise LimitError("stdin is over the limit of 1 MiB; put it in a file and send the path")
    return decode(data, "stdin")


def read_stdin(most: int, advice: str | None) -> bytes:
    """Stops just past `most` bytes. Given `advice` for the error, does not wait on a silent one."""
    import select

    if sys.stdin is None or (advice and os.isatty(0)):
        raise UsageError(f"no input: stdin is closed or a terminal; {advice or 'pipe it in'}")
    data = bytearray()
    while len(data) <= most:
        if not select.select([0], [], [], SILENCE if advice else None)[0]:
            raise UsageError(
                f"stdin is open but silent for {SILENCE} s, so nothing was sent; {advice}"
            )
        if not (chunk := os.read(0, 1 << 16)):
            break
        data += chunk
    return bytes(data)


def decode(data: bytes, source: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(
            f"{source} is not UTF-8 text (byte {error.start}); convert it with iconv, "
            "or send the file's path"
        ) from None
