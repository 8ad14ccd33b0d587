"""Where a stream's events come from: standard input or a command."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable

from bus import text
from bus.system.groups import Group
from bus.watch import event_mail, redaction, subprocesses
from bus.watch.running_streams import Ending

_LINGER = 1.0  # Seconds. A process that a command left behind can hold its pipe open for ever.
_TICK = 0.05

Take = Callable[[list[str]], None]


class Feed:
    """Reads standard input. Subclasses read other sources."""

    label = "a pipe"

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.redact = redaction.Redactor(secrets)
        self.matching = threading.Lock()
        """Held while `--match` works through events that have been read."""

    def connect(self) -> None:
        """Does the slow part of starting. Its errors, and those of `start`, reach the user."""

    def start(self) -> None:
        """Called under the write lock, once the stream has its name."""

    def follow(self, take: Take) -> Ending:
        """Blocks until the source ends."""
        for lines in subprocesses.lines_of(0):
            take(lines)
        return Ending(words="its input ended")

    def close(self) -> None:
        """Ends the source. `follow` may be running in another thread, or may never have run."""


class Command(Feed):
    def __init__(self, command: list[str], *, with_stderr: bool) -> None:
        super().__init__(redaction.in_command(command))
        self._command, self._with_stderr = command, with_stderr
        self.label = text.line(os.path.basename(command[0].partition(" ")[0]), 60)
        self._stderr: deque[str] = deque(maxlen=10)
        self._readers: list[threading.Thread] = []
        self._group: Group | None = None

    def start(self) -> None:
        env = {"PYTHONUNBUFFERED": "1", **os.environ}
        self._group = subprocesses.start(self._command, None, env)

    def follow(self, take: Take) -> Ending:
        def read(descriptor: int, into: Take) -> None:
            for lines in subprocesses.lines_of(descriptor):
                into(lines)

        def take_stderr(lines: list[str]) -> None:
            self._stderr.extend(lines)
            if self._with_stderr:
                take(lines)

        assert self._group
        process = self._group.process
        assert process.stdout and process.stderr
        for pipe, into in ((process.stdout, take), (process.stderr, take_stderr)):
            reader = threading.Thread(target=read, args=(pipe.fileno(), into), daemon=True)
            reader.start()
            self._readers.append(reader)
        status = process.wait()
        # What it piped its output through may still be writing.
        self._wait_for_readers(waits_for_match=True)
        stderr = tuple(event_mail.cut(self.redact(line)) for line in self._stderr.copy())
        return Ending(words=f"{self.label} {subprocesses.how_it_ended(status)}", stderr=stderr)

    def close(self) -> None:
        if self._group:
            self._group.end(subprocesses.GRACE)
            self._wait_for_readers(waits_for_match=False)

    def _wait_for_readers(self, *, waits_for_match: bool) -> None:
        """Waits briefly for the last output. With `waits_for_match`, matching time is extra."""
        left = _LINGER
        for reader in self._readers:
            while reader.is_alive() and left > 0:
                reader.join(_TICK)
                if not (waits_for_match and self.matching.locked()):
                    left -= _TICK
