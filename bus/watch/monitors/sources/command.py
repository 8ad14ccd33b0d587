"""`command-poll`: a command's output or exit status."""

import os
import selectors
import subprocess
import threading
import time

from bus import text
from bus.errors import BusError
from bus.watch import commands, redaction
from bus.watch.monitors import schema
from bus.watch.monitors.sources import replies
from bus.watch.monitors.sources.base import LARGEST_REPLY, Item, Known, Source

_LAST_WORDS = 1 << 16


class Command(Source):
    def __init__(self, watch: schema.CommandPoll, root: str, stopped: threading.Event) -> None:
        secrets = [*redaction.by_name(watch.env.items()), *redaction.in_command(watch.command)]
        super().__init__(watch.interval, secrets)
        self._watch, self._folder, self._stopped = watch, watch.folder(root), stopped

    def read(self, known: Known) -> dict[str, Item]:
        watch, detection = self._watch, self._watch.change_detection
        with commands.start(watch.command, self._folder, os.environ | watch.env) as process:
            guard = commands.Guard(process.pid)
            try:
                output, errors = self._collect(process)
            finally:
                commands.end(process)
                guard.dismiss()
        ending = commands.how_it_ended(process.returncode)
        if detection.strategy == "exit-code":
            return {watch.key: Item.of(ending)}
        # grep and diff exit 1 with an answer. A complaint with no output is not an answer.
        if process.returncode < 0 or (process.returncode and errors.strip() and not output.strip()):
            last = [text.line(line, 300) for line in self.redact(errors).strip().split("\n")[-5:]]
            raise BusError("\n".join([f"the command {ending}", *filter(None, last)]))
        as_json = detection.strategy == "json-diff"
        return replies.items(watch.key, output, as_json, detection, self.redact)

    def _collect(self, process: subprocess.Popen[bytes]) -> tuple[str, str]:
        assert process.stdout and process.stderr
        deadline = time.monotonic() + self._watch.timeout / 1000
        output, errors = bytearray(), bytearray()
        with selectors.DefaultSelector() as pipes:
            pipes.register(process.stdout, selectors.EVENT_READ, output)
            pipes.register(process.stderr, selectors.EVENT_READ, errors)
            while True:
                has_exited = process.poll() is not None
                ready = pipes.select(0.1 if pipes.get_map() else 0.005)
                for pipe, _ in ready:
                    pipe.data.extend(chunk := os.read(pipe.fd, 1 << 16))
                    if not chunk:
                        pipes.unregister(pipe.fd)
                del errors[:-_LAST_WORDS]
                if has_exited and not ready:  # A child that it left behind may hold the pipes.
                    return output.decode("utf-8-sig", "replace"), errors.decode(errors="replace")
                if len(output) > LARGEST_REPLY:
                    raise BusError("the command printed over 10 MiB; make it print less")
                if time.monotonic() > deadline or self._stopped.is_set():
                    raise BusError("the command did not finish in time; see `timeout`")
