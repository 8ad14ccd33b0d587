"""Keeps a pool at work when nobody is left to read what it prints."""

import io
import signal
import sys


class _Forgiving(io.FileIO):
    def write(self, data: "bytes | memoryview") -> int:  # type: ignore[override]
        try:
            return super().write(data)
        except OSError:
            return len(data)


def outlive_its_reader(*, and_its_terminal: bool) -> None:
    """From now on, output that cannot be written is dropped.

    An endless pool must end with its terminal, or Ctrl-C could never stop it.
    """
    sys.stdout.flush()
    raw = _Forgiving(sys.stdout.fileno(), "w", closefd=False)
    sys.stdout = io.TextIOWrapper(
        io.BufferedWriter(raw), sys.stdout.encoding, sys.stdout.errors, line_buffering=True
    )
    if and_its_terminal:  # Its children would inherit SIG_IGN, but not a handler.
        signal.signal(signal.SIGHUP, lambda *_: None)
