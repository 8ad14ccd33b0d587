"""Starts a watched command, and turns what it prints into lines."""

import codecs
import json
import os
import re
import signal
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain

from bus import text
from bus.errors import BusError
from bus.system.groups import Group

LONGEST_READ = 1 << 16
"""How much of a line or a frame is looked at."""

GRACE = 2.0
"""Seconds that a command has to stop."""

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")


def start(command: list[str], cwd: str | None, env: Mapping[str, str]) -> Group:
    try:
        return Group(command, cwd, env)
    except (OSError, ValueError) as error:
        raise BusError(_why_not(command[0], cwd, error)) from None


def _why_not(program: str, cwd: str | None, error: OSError | ValueError) -> str:
    if not isinstance(error, OSError):
        return f"cannot run the command ({error}); correct it, or its `env`"
    if cwd and error.filename == cwd:
        return f"cannot enter {text.line(cwd)}: {error.strerror}; correct `cwd`"
    # The first word only: a whole command line given as one argument may hold a token.
    culprit, _, more = program.partition(" ")
    if "/" in program and os.path.isfile(os.path.join(cwd or "", program)):
        culprit, fix = program, "check that it is executable, and its #! line"
    elif more:
        fix = "give each word as an argument of its own, or write sh -c '...'"
        return f"cannot run '{text.line(culprit)} ...' as one word: {error.strerror}; {fix}"
    else:
        fix = "check the name, or install it"
    return f"cannot run {text.line(culprit)}: {error.strerror}; {fix}"


def encoding_of(raw: bytes | bytearray) -> str:
    """Returns UTF-16 if the text starts with its mark or two Latin letters in it, else UTF-8."""
    start = bytes(raw[:4])
    found = json.detect_encoding(start)
    # That takes one zero byte for UTF-16, but `find . -print0` starts with one too.
    is_wide = found == "utf-16" or (found.startswith("utf-16-") and start.count(0) == 2)
    return found if is_wide else "utf-8-sig"


def _chunks_in_utf8(descriptor: int) -> Iterator[bytes]:
    chunks = iter(partial(os.read, descriptor, LONGEST_READ), b"")
    first = next(chunks, b"")
    everything = chain([first], chunks) if first else ()
    for piece in codecs.iterdecode(everything, encoding_of(first), "replace"):
        yield piece.encode()


def lines_of(descriptor: int) -> Iterator[list[str]]:
    """Yields lines as they arrive. Of a very long line, yields only the start."""
    rest, is_passing_over = b"", False
    for chunk in _chunks_in_utf8(descriptor):
        if is_passing_over:
            _, ending, chunk = chunk.partition(b"\n")
            is_passing_over = not ending
        whole, _, rest = (rest + chunk).rpartition(b"\n")
        if len(rest) > LONGEST_READ:
            whole, rest, is_passing_over = whole + b"\n" + rest, b"", True
        if whole:
            yield _decoded(whole)
    if rest:
        yield _decoded(rest)


def _decoded(raw: bytes) -> list[str]:
    return events(raw.decode("utf-8-sig", errors="replace").split("\n"))


def events(pieces: list[str]) -> list[str]:
    """Returns the pieces that are not blank, without their colour codes."""
    return [kept for piece in pieces if (kept := _COLOUR.sub("", piece).rstrip())]


def how_it_ended(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"
