"""`command-poll`: a command's output or exit status."""

import threading

from bus import text
from bus.errors import BusError
from bus.watch import redaction, subprocesses
from bus.watch.monitors import schema
from bus.watch.monitors.sources import capture, responses
from bus.watch.monitors.sources.base import Item, Known, Source

# A __pycache__ beside the monitor would end its approval, which has to cover such code.
_LEAVE_NO_CACHE = {"PYTHONDONTWRITEBYTECODE": "1"}


class Command(Source):
    def __init__(self, watch: schema.CommandPoll, root: str, stopped: threading.Event) -> None:
        secrets = [*redaction.by_name(watch.env.items()), *redaction.in_command(watch.command)]
        super().__init__(watch.interval, secrets)
        self._watch, self._folder, self._stopped = watch, watch.folder(root), stopped

    def read(self, known: Known) -> dict[str, Item]:
        watch, detection = self._watch, self._watch.change_detection
        env, seconds = _LEAVE_NO_CACHE | watch.env, watch.timeout / 1000
        try:
            done = capture.run(watch.command, self._folder, env, seconds, self._stopped)
        except TimeoutError:
            raise BusError("the command did not finish in time; see `timeout`") from None
        status, output, errors, is_cut = done
        if is_cut:
            raise BusError("the command printed over 10 MiB; make it print less")
        ending = subprocesses.how_it_ended(status)
        if detection.strategy == "exit-code":
            return {watch.key: Item.of(ending)}
        # grep and diff exit 1 with an answer. A complaint with no output is not an answer.
        if status < 0 or (status and errors.strip() and not output.strip()):
            last = [text.line(line, 300) for line in self.redact(errors).strip().split("\n")[-5:]]
            raise BusError("\n".join([f"the command {ending}", *filter(None, last)]))
        as_json = detection.strategy == "json-diff"
        return responses.items(watch.key, output, as_json, detection, self.redact)
