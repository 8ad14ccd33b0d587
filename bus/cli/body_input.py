"""Where a body comes from: an argument, `--body` or stdin."""

import os
import stat
import sys
import time

from bus.cli import output
from bus.errors import LimitError, UsageError
from bus.messages.model import MAX_BODY

# Seconds of silence, and in all, after which a pipe is taken to be one that will never close.
_SILENCE = 5
_LONGEST = 10


def choose(argument: str | None, option: str | None) -> str | None:
    """None if the command line has no body. A lone `-` reads stdin for as long as it takes."""
    if argument is not None and option is not None:
        raise UsageError("the body is given twice; quote it as one argument, or drop --body")
    return from_stdin(is_asked=True) if argument == "-" else argument if option is None else option


def tell_if_stdin_is_unread() -> None:
    """Says so if input waits on stdin. It reads none, since that may belong to a `while read`."""
    try:
        facts = os.fstat(0)
        if stat.S_ISREG(facts.st_mode):
            has_input = os.lseek(0, 0, os.SEEK_CUR) < facts.st_size
        elif stat.S_ISFIFO(facts.st_mode):
            import select

            (poller := select.poll()).register(0, select.POLLIN)
            has_input = poller.poll(0) != [(0, select.POLLHUP)]  # Its writer may be slow.
        else:
            return
    except OSError:
        return
    if has_input:
        output.remark(
            "stdin was left unread, since the body is given another way; to send it, give - as "
            "the body and your words as --subject, or add </dev/null if it is not meant for bus"
        )


def from_stdin(*, is_asked: bool = False) -> str:
    advice = "give the body as an argument, or pass - to read stdin for as long as it takes"
    data = read_stdin(MAX_BODY + 3, None if is_asked else advice)
    if len(data) > MAX_BODY + 3:  # The three are for a byte order mark.
        raise LimitError("stdin is over the limit of 1 MiB; put it in a file and send the path")
    return decode(data, "stdin")


def read_stdin(most: int, advice: str | None) -> bytes:
    if sys.stdin is None or (advice and os.isatty(0)):
        raise UsageError(f"no input: stdin is closed or a terminal; {advice or 'pipe it in'}")
    return read(0, "stdin", most, advice)


def read(source: int, name: str, most: int, advice: str | None) -> bytes:
    """Stops just past `most` bytes. Given `advice` for the error, does not wait for long."""
    import select

    data, give_up = bytearray(), time.monotonic() + _LONGEST
    while len(data) <= most:
        is_ready = select.select([source], [], [], _SILENCE if advice else None)[0]
        if advice and (not is_ready or time.monotonic() > give_up):
            state = (
                f"has not closed in {_LONGEST} s"
                if is_ready
                else f"is open but silent for {_SILENCE} s"
            )
            raise UsageError(f"{name} {state}, so nothing was sent; {advice}")
        if not (chunk := os.read(source, 1 << 16)):
            break
        data += chunk
    return bytes(data)


def decode(data: bytes, source: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(
            f"{source} is not UTF-8 text (byte {error.start}); save it as UTF-8, "
            "or convert it with iconv"
        ) from None
